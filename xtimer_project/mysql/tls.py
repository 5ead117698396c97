"""The `ssl-*` options of a database URL, with the meanings that the `mysql` client gives them.

On MariaDB's client library the driver has other meanings. PREFERRED is plain text, and VERIFY_CA checks the
name too. REQUIRED goes on without TLS if the server has none, and may then send the password as it is.
"""

import socket
import ssl
from typing import Any

import MySQLdb
from django.core.exceptions import ImproperlyConfigured
from MySQLdb.constants import CLIENT, CR

MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
# MariaDB's library also says this of an open connection that is lost, so a failure to connect gets a code of
# xtimer's own, which is among `sql.REFUSALS`.
TLS_FAILED, TLS_REFUSED = 2026, 2999
# MariaDB, and an account with REQUIRE SSL, answer plain text as they answer a wrong password.
MAY_DEMAND_TLS = (1045, 3159)
OTHER_NAME_ON_OPENSSL = "Validation of SSL server certificate failed"


def _wrong(problem: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"XTIMER_DATABASE_URL is not valid: {problem}.")


def _check_files(files: dict[str, str]) -> None:
    """The driver would only say that TLS failed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if "ca" in files:
            context.load_verify_locations(files["ca"])
    except OSError:
        raise _wrong("set ssl-ca to a PEM file of CA certificates") from None
    try:
        if "cert" in files or "key" in files:
            context.load_cert_chain(files.get("cert", ""), files.get("key"), password="")
    except OSError:
        raise _wrong("set ssl-cert and ssl-key to the PEM files of a certificate and its key") from None


def read_options(options: dict[str, Any]) -> dict[str, Any]:
    """A URL's options, with those for TLS as the driver names them."""
    options = {name.replace("-", "_"): value for name, value in options.items()}
    files = {
        name: str(options.pop(f"ssl_{name}")) for name in ("ca", "cert", "key") if f"ssl_{name}" in options
    }
    implied = "VERIFY_CA" if "ca" in files else "PREFERRED"
    mode = str(options.get("ssl_mode", "")).strip().upper().replace("-", "_") or implied
    if mode not in MODES:
        raise _wrong(f"set ssl-mode to one of {', '.join(MODES)}")
    _check_files(files)
    if not mode.startswith("VERIFY"):
        files.pop("ca", None)
    return {**options, "ssl_mode": mode, **({"ssl": files} if files and mode != "DISABLED" else {})}


def _refusal(reason: str) -> Exception:
    return MySQLdb.OperationalError(TLS_REFUSED, reason)


def _is_encrypted(connection: Any) -> bool:
    cursor = connection.cursor()
    cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
    return bool(cursor.fetchone()[1])


def _is_unix_socket(params: dict[str, Any]) -> bool:
    """Where nobody can listen in."""
    return params.get("host", "localhost") == "localhost"


def _lacks_tls(params: dict[str, Any]) -> bool:
    """By the server's greeting, so that no password is sent to find out."""
    if _is_unix_socket(params):
        return False
    try:
        with (
            socket.create_connection((params["host"], params["port"]), params["connect_timeout"]) as server,
            server.makefile("rb") as answer,
        ):
            greeting = answer.read(int.from_bytes(answer.read(4)[:3], "little"))
    except OSError as error:
        raise MySQLdb.OperationalError(CR.CONN_HOST_ERROR, f"Can't connect to the server: {error}") from None
    if greeting.startswith(b"\xff"):  # an error in its place, such as too many connections
        raise MySQLdb.OperationalError(int.from_bytes(greeting[1:3], "little"), greeting[3:].decode("latin1"))
    # After the server's version come the connection's number, a part of the salt, and a filler.
    if len(capabilities := greeting.partition(b"\0")[2][13:15]) < 2:
        raise MySQLdb.OperationalError(CR.SERVER_LOST, "Lost connection before the server's greeting")
    return not int.from_bytes(capabilities, "little") & CLIENT.SSL


def _encrypted(params: dict[str, Any]) -> Any:
    """Only for a server that has just offered TLS."""
    connection = MySQLdb.connect(**{**params, "ssl_mode": "REQUIRED"})
    if not _is_encrypted(connection):
        connection.close()
        raise _refusal("The server does not offer TLS.")
    return connection


def _preferred(params: dict[str, Any]) -> Any:
    """Logs in to learn what is offered, as a server blocks a host that often leaves after the greeting."""
    try:
        connection = MySQLdb.connect(**{name: params[name] for name in params.keys() - {"ssl"}})
    except MySQLdb.OperationalError as error:
        if error.args[0] not in MAY_DEMAND_TLS or _lacks_tls(params):
            raise
    else:
        is_offered = connection.server_capabilities & CLIENT.SSL
        if not is_offered or _is_unix_socket(params) or _is_encrypted(connection):
            return connection
        connection.close()
    return _encrypted(params)


def _required(params: dict[str, Any]) -> Any:
    if _lacks_tls(params):
        raise _refusal("The server does not offer TLS.")
    return _encrypted(params)


def _verify_ca(params: dict[str, Any]) -> Any:
    try:
        return MySQLdb.connect(**params)
    except MySQLdb.OperationalError as error:
        # Only the text tells a wrong name from a wrong CA, and that this build goes on checking the CA
        # when it is asked for no check. With any other text the connection stays refused.
        if OTHER_NAME_ON_OPENSSL not in str(error) or "ca" not in params.get("ssl", {}):
            raise
    return _encrypted(params)


def connect(params: dict[str, Any]) -> Any:
    way = {"PREFERRED": _preferred, "REQUIRED": _required, "VERIFY_CA": _verify_ca}.get(params["ssl_mode"])
    try:
        return way(params) if way else MySQLdb.connect(**params)
    except MySQLdb.OperationalError as error:
        if error.args[0] == TLS_FAILED:
            raise _refusal(error.args[1]) from error
        raise
