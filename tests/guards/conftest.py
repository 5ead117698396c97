import socket

import pytest

from callbacks.networks import Networks


@pytest.fixture
def names(settings, monkeypatch):
    """A stub resolver's table. Nothing else resolves, and only loopback may be called."""
    settings.CALLBACK_NETWORKS = Networks.parse("loopback")
    table, real = {}, socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        addresses = table.get(host, [host])
        return [
            info for each in addresses for info in real(each, port, 0, type, proto, socket.AI_NUMERICHOST)
        ]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return table
