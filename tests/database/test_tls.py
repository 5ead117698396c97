"""The `ssl-*` options, against servers that demand TLS, only offer it, or have none."""

import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError

from rig.api import wait_for
from rig.process import free_port
from rig.servers import Database
from tests.conftest import or_skip
from timers.store import sql
from xtimer_project.environment import mysql_database


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")

    def issue(name, *options):
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        names = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*f"{request} {names}".split(), *options], cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca")
    issue("other-ca")
    issue("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", *signed)
    return folder


@pytest.fixture(scope="module")
def server(files):
    own = [f"--ssl-ca={files}/ca.pem", f"--ssl-cert={files}/server.pem", f"--ssl-key={files}/server.key"]
    with or_skip(lambda: Database("32M", [*own, "--require-secure-transport=ON"])) as running:
        running.create("xtimer")
        yield running


@pytest.fixture
def cipher(connect, server, files):
    """What a URL with these options is encrypted with. 127.1 is the same address under another name."""

    def of(options, host="127.0.0.1"):
        url = server.app_user("xtimer").replace("127.0.0.1", host)
        with connect(f"{url}?{options.format(files)}").cursor() as cursor:
            cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
            return cursor.fetchone()[1]

    return of


def assert_refused_for_good(connecting, *args):
    with pytest.raises(OperationalError) as refusal:
        connecting(*args)
    assert sql.code_of(refusal.value) in sql.REFUSALS


@pytest.mark.parametrize(
    ("options", "host"),
    [
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.pem", "127.0.0.1"),
        ("ssl_mode=verify_identity&ssl_ca={}/ca.pem", "127.0.0.1"),
        ("ssl-mode=VERIFY_CA&ssl-ca={}/ca.pem", "127.1"),
        ("ssl-ca={}/ca.pem", "127.1"),
        ("ssl-mode=REQUIRED&ssl-ca={}/other-ca.pem", "127.1"),
        ("ssl-mode=PREFERRED", "127.1"),
        ("", "127.1"),
    ],
)
def test_what_the_mode_allows_is_encrypted(cipher, options, host):
    assert cipher(options, host)


@pytest.mark.parametrize(
    ("options", "host"),
    [
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.pem", "127.1"),
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={}/other-ca.pem", "127.0.0.1"),
        ("ssl-mode=VERIFY_IDENTITY", "127.0.0.1"),
        ("ssl-mode=VERIFY_CA&ssl-ca={}/other-ca.pem", "127.0.0.1"),
        ("ssl-mode=VERIFY_CA", "127.0.0.1"),
        ("ssl-ca={}/other-ca.pem", "127.0.0.1"),
        ("ssl-mode=DISABLED&ssl-ca={}/ca.pem", "127.0.0.1"),
    ],
)
def test_what_the_mode_forbids_is_refused(cipher, options, host):
    assert_refused_for_good(cipher, options, host)


def test_a_client_certificate_is_presented(cipher, server):
    server.app_user("xtimer")
    server.query("ALTER USER app@'127.0.0.1' REQUIRE X509")
    try:
        assert_refused_for_good(cipher, "ssl-ca={}/ca.pem")
        assert cipher("ssl-ca={0}/ca.pem&ssl-cert={0}/client.pem&ssl-key={0}/client.key")
    finally:
        server.query("ALTER USER app@'127.0.0.1' REQUIRE NONE")


@contextmanager
def tls_optional(server):
    server.query("SET GLOBAL require_secure_transport = OFF")
    try:
        yield
    finally:
        server.query("SET GLOBAL require_secure_transport = ON")


@pytest.mark.parametrize(
    "options", ["", "ssl-mode=PREFERRED", "ssl-cert={0}/client.pem&ssl-key={0}/client.key"]
)
def test_tls_that_is_only_offered_is_used(cipher, server, options):
    with tls_optional(server):
        assert cipher(options)


def test_tls_that_is_only_offered_can_be_declined(cipher, server):
    with tls_optional(server):
        assert cipher("ssl-mode=DISABLED") == ""


def test_a_unix_socket_needs_no_tls(connect, server):
    server.query("CREATE USER app@localhost IDENTIFIED BY 'secret'")
    server.query("GRANT ALL ON xtimer.* TO app@localhost")
    url = f"mysql://app:secret@localhost/xtimer?unix_socket={server.directory}/socket"

    with connect(url).cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        assert cursor.fetchone()[1] == ""


def test_a_wrong_password_is_not_blamed_on_tls(connect, server):
    with pytest.raises(OperationalError, match="Access denied"):
        connect(server.app_user("xtimer").replace(server.password, "wrong")).ensure_connection()


def test_a_statement_that_is_given_up_ends_on_the_server(connect, server):
    connection = connect(f"{server.app_user('xtimer')}?read_timeout=1")
    sleeping = "SELECT 1 FROM information_schema.processlist WHERE info = 'DO SLEEP(60)'"

    with pytest.raises(OperationalError) as lost, connection.cursor() as cursor:
        cursor.execute("DO SLEEP(60)")

    assert sql.describe(lost.value) == "The database is not available."
    wait_for(lambda: not server.query(sleeping), 20)


def test_a_connection_that_is_cut_is_no_refusal(connect, server):
    with connect(server.app_user("xtimer")).cursor() as cursor:
        server.kill()
        try:
            with pytest.raises(OperationalError) as lost:
                cursor.execute("SELECT 1")
        finally:
            server.start()

    assert sql.describe(lost.value) == "The database is not available."


def test_a_server_that_is_away_or_full_is_no_refusal(connect, server):
    def state(url):
        with pytest.raises(OperationalError) as failure:
            connect(f"{url}?ssl-mode=REQUIRED").ensure_connection()
        return sql.describe(failure.value)

    url = server.app_user("xtimer")
    assert state(url.replace(f":{server.port}/", f":{free_port()}/")) == "The database is not available."
    with closing(server.connect()) as own, ExitStack() as others:
        own.query("SET GLOBAL max_connections = 10")
        others.callback(own.query, "SET GLOBAL max_connections = DEFAULT")
        with suppress(own.OperationalError):
            for _ in range(20):
                others.enter_context(closing(server.connect()))
        assert state(url) == "The database has no free connection."


def test_a_server_without_tls_is_refused_unless_tls_is_only_preferred(cipher, connect, server):
    def cut_short():
        return server.query("SHOW GLOBAL STATUS LIKE 'Aborted_connects'")

    with_tls = server.command
    server.stop()
    server.command = [*with_tls[:-4], "--skip-ssl" if server.is_mariadb else "--tls-version="]
    server.start()
    try:
        before = cut_short()
        for options in ("", "ssl-mode=PREFERRED", "ssl-cert={0}/client.pem&ssl-key={0}/client.key"):
            assert cipher(options) == ""
        assert cut_short() == before  # a server blocks a host that has too many
        for mode in ("REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"):
            assert_refused_for_good(cipher, f"ssl_mode={mode}&ssl-ca={{}}/ca.pem")
        wrong = server.app_user("xtimer").replace(server.password, "wrong")
        # The second sends no password.
        for options, cause in [("", "Access denied"), ("ssl-mode=REQUIRED", "does not offer TLS")]:
            with pytest.raises(OperationalError, match=cause):
                connect(f"{wrong}?{options}").ensure_connection()
    finally:
        server.stop()
        server.command = with_tls
        server.start()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("ssl-mode=yes", "ssl-mode"),
        ("ssl-ca={}/missing.pem", "ssl-ca"),
        ("ssl-ca={}/ca.key", "ssl-ca"),
        ("ssl-key={}/client.key", "ssl-cert and ssl-key"),
        ("ssl-cert={0}/client.pem&ssl-key={0}/ca.key", "ssl-cert and ssl-key"),
    ],
)
def test_a_wrong_option_is_named(files, options, named):
    with pytest.raises(ImproperlyConfigured, match=f"set {named} to"):
        mysql_database(f"mysql://127.0.0.1/xtimer?{options.format(files)}")


def test_an_unknown_option_is_named(cipher):
    with pytest.raises(ImproperlyConfigured, match="sslmode"):
        cipher("sslmode=require")
