"""The real settings, on a throwaway MariaDB or MySQL; on SQLite without one, or with XTIMER_TEST_SQLITE."""

import atexit
import os
import shutil
import tempfile
from importlib.util import find_spec

for name in [
    name for name in os.environ if name.startswith("XTIMER_") and not name.startswith("XTIMER_TEST_")
]:
    del os.environ[name]

_has_server = os.environ.get("XTIMER_TEST_MYSQLD") or any(
    shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("mariadbd", "mysqld")
)
_own = {
    "XTIMER_DATA_DIR": tempfile.mkdtemp(prefix="xtimer-tests-"),
    "XTIMER_SECRET_KEY": "only for tests",
    "XTIMER_CALLBACK_NETWORKS": "public,private,loopback",
}
if _has_server and find_spec("MySQLdb") and not os.environ.get("XTIMER_TEST_SQLITE"):
    _own["XTIMER_DATABASE_URL"] = "mysql://127.0.0.1:1/xtimer"  # conftest.py fills in the real server
atexit.register(shutil.rmtree, _own["XTIMER_DATA_DIR"], ignore_errors=True)

os.environ.update(_own)
from xtimer_project.settings import *  # noqa: E402, F403

for name in _own:
    del os.environ[name]

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
