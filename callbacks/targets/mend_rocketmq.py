"""Imported before rocketmq-python-client, this replaces what that has no setting for."""

import logging
import socket
import sys
from types import SimpleNamespace
from typing import Any

import grpc

from callbacks.trust import trusted_certificates

# On import it would reconfigure logging, and write to a folder in a home that may be read-only.
_silent: Any = SimpleNamespace(logger=logging.Logger("rocketmq", logging.CRITICAL))
sys.modules.setdefault("rocketmq.v5.log.log_config", _silent)

from rocketmq.v5.client.connection import rpc_channel  # noqa: E402
from rocketmq.v5.util import Misc  # noqa: E402

# By default gRPC obeys HTTPS_PROXY, and after an outage it waits up to two minutes to connect again.
OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000)]


def _channel(target: str, options: list[Any]) -> Any:
    return grpc.aio.insecure_channel(target, options + OPTIONS)


def _tls_channel(target: str, _credentials: object, options: list[Any]) -> Any:
    trusted = grpc.ssl_channel_credentials(trusted_certificates().encode() or None)
    return grpc.aio.secure_channel(target, trusted, options + OPTIONS)


rpc_channel.aio = SimpleNamespace(insecure_channel=_channel, secure_channel=_tls_channel)
# For a message's origin, it would look for a route to a public address.
Misc.get_local_ip = socket.gethostname
