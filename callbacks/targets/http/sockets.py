"""Connecting to one of a host's addresses, past the address guard."""

import errno
import socket
from contextlib import suppress
from typing import Any

import aiohappyeyeballs

from callbacks.guard import guard
from callbacks.shortage import is_shortage
from timers.targets import Shortage

# How long one of a host's addresses is tried alone, as RFC 8305 recommends.
HEAD_START_SECONDS = 0.25


def _has_route(family: int, address: Any) -> bool:
    with socket.socket(family, socket.SOCK_DGRAM) as probe, suppress(OSError):
        probe.connect(address)  # sends nothing
        return True
    return False


class Socket(socket.socket):
    errors: list[Exception]

    def connect(self, address: Any) -> None:
        try:
            super().connect(address)
        except BlockingIOError:
            raise
        except OSError as error:
            # A machine without IPv6 gives the same number for an IPv6 address, and would for ever.
            no_port = error.errno == errno.EADDRNOTAVAIL and _has_route(self.family, address)
            self.errors.append(Shortage("no local port is free") if no_port else error)
            raise


async def connect(addresses: Any, is_guarded: bool = True) -> socket.socket:
    """Raises OSError, or Shortage if any of the addresses could not be tried."""
    errors: list[Exception] = []  # the library merges the addresses' errors into one text

    def guarded_socket(info: Any) -> socket.socket:
        # Called with the very address that is about to be connected to, for names and literals alike.
        family, kind, protocol, _, address = info
        if is_guarded:
            guard.check(address[0], address[1])
        try:
            opened = Socket(family, kind, protocol)
        except OSError as error:
            errors.append(error)
            raise
        opened.errors = errors
        return opened

    try:
        return await aiohappyeyeballs.start_connection(
            addresses, happy_eyeballs_delay=HEAD_START_SECONDS, socket_factory=guarded_socket
        )
    except OSError:
        if lack := next(filter(is_shortage, errors), None):
            raise Shortage(str(lack)) from None
        raise
    finally:
        errors.clear()
