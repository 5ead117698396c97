"""`make trials` fetches what these need into $TRIALS. No file is named test_…, so `make test` runs none."""

import os
import socket
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def fetched():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], (
        "Run `make trials`, which leaves only loopback."
    )
    return Path(os.environ["TRIALS"])
