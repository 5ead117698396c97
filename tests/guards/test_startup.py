"""A wrong setting stops startup with one sentence that says what to do."""

import os
import secrets
import subprocess

import pytest

from rig.cluster import SOURCE, XTIMER
from rig.process import free_port

PASSWORD = "hunter22"


@pytest.fixture
def xtimer(tmp_path):
    def run(*arguments, **variables):
        env = {
            name: value for name, value in os.environ.items() if not name.startswith(("XTIMER_", "DJANGO_"))
        }
        env |= {f"XTIMER_{name}": value for name, value in {"DATA_DIR": str(tmp_path), **variables}.items()}
        return subprocess.run(
            [*XTIMER, *arguments], env=env, cwd=SOURCE, capture_output=True, text=True, timeout=100
        )

    return run


def sentence(done):
    [line] = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1
    assert PASSWORD not in line
    return line


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", f"postgres://u:{PASSWORD}@127.0.0.1/x"),
        ("DATABASE_URL", f"mysql://u:{PASSWORD}#@127.0.0.1/x"),
        ("DATABASE_URL", f"mysql://u:{PASSWORD}@127.0.0.1:port/x"),
        ("BROKER_URL", f"amqp://u:{PASSWORD}@127.0.0.1"),
        ("BROKER_URL", f"redis://:{PASSWORD}@127.0.0.1/first"),
        ("CALLBACK_NETWORKS", "everything"),
        ("CALLBACK_CA_FILE", __file__),
        ("DATA_DIR", f"{__file__}/data"),
        ("RETENTION", "1 month"),
        ("LANE_CALLS", "0"),
        ("SHUTDOWN_GRACE", "-1"),
        ("PUBLIC_URL", "xtimer.test"),
    ],
    ids=range(12),
)
def test_a_wrong_variable_is_named_without_its_value(xtimer, name, value):
    assert f"XTIMER_{name} is not valid: set it to" in sentence(
        xtimer("status", SECRET_KEY="k", **{name: value})
    )


def test_a_broker_option_that_celery_does_not_take_is_named(xtimer):
    done = xtimer("work", BROKER_URL=f"redis://:{PASSWORD}@127.0.0.1:{free_port()}/0?protocol=2")
    assert "cannot have the option 'protocol'" in sentence(done)


def test_a_database_url_needs_a_secret_key(xtimer, database_url):
    assert "Set XTIMER_SECRET_KEY" in sentence(xtimer("web", DATABASE_URL=database_url))


def test_an_unmigrated_database_says_to_migrate(xtimer, database_url):
    done = xtimer("web", "--port", str(free_port()), DATABASE_URL=database_url, SECRET_KEY="k")
    assert "run 'xtimer migrate'" in sentence(done)


def test_a_wrong_database_password_is_named_and_not_shown(xtimer, database_server, database_url):
    url = database_url.replace(database_server.password, PASSWORD)
    assert "check XTIMER_DATABASE_URL" in sentence(xtimer("work", DATABASE_URL=url, SECRET_KEY="k"))


def test_djangos_deployment_check_is_clean_behind_a_tls_proxy(xtimer, database_url):
    done = xtimer(
        *("check", "--deploy", "--fail-level", "WARNING"),
        DATABASE_URL=database_url,
        SECRET_KEY=secrets.token_urlsafe(48),
        PUBLIC_URL="https://xtimer.test",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "no issues" in done.stdout
