from typing import NamedTuple
from urllib.parse import quote
from uuid import uuid4

import pytest

from timerfiles.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def xtimer(capsys, tmp_path):
    """Runs a command. Its `file`, text or bytes, is saved and becomes the last argument."""

    def run(*args, file=None):
        if file is not None:
            path = tmp_path / "file"
            path.write_bytes(file.encode() if isinstance(file, str) else file)
            args = (*args, str(path))
        return Run(main(list(args)), *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def app():
    return f"files-{uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def module_api(embedded, app):
    return embedded.create_app(app)


@pytest.fixture
def api(module_api, monkeypatch):
    """An empty app, which the commands talk to."""
    monkeypatch.setenv("XTIMER_URL", module_api.url)
    monkeypatch.setenv("XTIMER_API_KEY", module_api.key)
    yield module_api
    names = [timer["name"] for timer in module_api.all("/timers")]
    for first in range(0, len(names), 1000):
        module_api.post("/batch", {"delete": names[first : first + 1000]}).raise_for_status()
    for kind in ("endpoints", "throttles", "calendars"):
        for each in module_api.all(f"/{kind}"):
            module_api.delete(f"/{kind}/{quote(each['name'], safe='')}").raise_for_status()
