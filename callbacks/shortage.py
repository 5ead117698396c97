"""Telling what this process or machine lacks from what a receiver does."""

import errno
import resource
import sys

from timers.targets import Shortage

ERRNOS = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}


def descriptor_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def is_shortage(error: BaseException | None) -> bool:
    """Also if a library has wrapped it in an error of its own."""
    seen = set()  # causes can form a ring
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, Shortage) or (isinstance(error, OSError) and error.errno in ERRNOS):
            return True
        # Python gives this no class or number, and raises it inside executors and plugins' libraries too.
        if isinstance(error, RuntimeError) and str(error) == "can't start new thread":
            return True
        error = error.__cause__ or error.__context__
    return False
