"""OpenID Connect providers: Django OAuth Toolkit, or Keycloak if XTIMER_TEST_KEYCLOAK is set."""

import os
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import httpx

from rig.browser import PASSWORD
from rig.cluster import SOURCE, status_of
from rig.process import HOST, find_program
from rig.servers import Server

KEYCLOAK = "26.4.7"
SECRET = "p@ss: w+rd/%41"


class Provider(Server):
    issuer_path: str

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.url = f"http://{HOST}:{self.port}"
        self.issuer = self.url + self.issuer_path
        self.settings = {
            "XTIMER_OIDC_ISSUER": self.issuer,
            "XTIMER_OIDC_CLIENT_ID": "xtimer",
            "XTIMER_OIDC_CLIENT_SECRET": SECRET,
        }

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        # Plain HTTP only, and loading certificates would cost more than the request.
        sent = httpx.request(method, self.url + path, timeout=60, trust_env=False, verify=False, **options)
        return sent.raise_for_status()

    @abstractmethod
    def register(self, redirect_uri: str) -> None: ...

    @abstractmethod
    def set_person(self, name: str, groups: Sequence[str], enabled: bool = True) -> None: ...

    @abstractmethod
    def forget(self, name: str) -> None: ...

    @abstractmethod
    def give_refresh_tokens(self, give: bool) -> None: ...


class Toolkit(Provider):
    issuer_path = "/o"

    def __init__(self) -> None:
        super().__init__("toolkit")
        self.command = [sys.executable, "-m", "rig.toolkit_provider", str(self.port), SECRET, PASSWORD]
        self.cwd = SOURCE
        self.env.pop("DJANGO_SETTINGS_MODULE", None)

    def register(self, redirect_uri: str) -> None:
        self._send("POST", "/client", content=redirect_uri)

    def set_person(self, name: str, groups: Sequence[str], enabled: bool = True) -> None:
        self._send("POST", "/person", json={"name": name, "groups": groups, "enabled": enabled})

    def forget(self, name: str) -> None:
        self._send("POST", f"/forget/{name}")

    def give_refresh_tokens(self, give: bool) -> None:
        self.spoil() if give else self.spoil(without="refresh_token")

    def spoil(self, **how: Any) -> None:
        """With other `claims`, a `forged` signature, or `without` a token. With nothing, it behaves."""
        self._send("POST", "/tokens", json=how)


class Keycloak(Provider):
    """Its distribution comes from Maven Central."""

    issuer_path = "/realms/company"

    def __init__(self) -> None:
        self._maven = find_program("mvn", install="maven")
        super().__init__("keycloak")
        self.command = [
            *(str(self.directory / f"keycloak-{KEYCLOAK}/bin/kc.sh"), "start-dev", "--cache=local"),
            *(f"--http-host={HOST}", f"--http-port={self.port}", f"--hostname={self.url}"),
        ]
        self.env |= {"KC_BOOTSTRAP_ADMIN_USERNAME": "admin", "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD}
        self.env["JAVA_OPTS_APPEND"] = "-XX:TieredStopAtLevel=1"

    def prepare(self) -> None:
        artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{KEYCLOAK}:tar.gz"
        for command in (
            [self._maven, "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={self.directory}"],
            ["tar", "xzf", f"keycloak-quarkus-dist-{KEYCLOAK}.tar.gz"],
        ):
            subprocess.run(command, cwd=self.directory, check=True)

    def is_ready(self) -> bool:
        return status_of(f"{self.url}/realms/master") == 200

    def _admin(self, method: str, path: str, json: object = None) -> Any:
        login = {
            "grant_type": "password",
            "client_id": "admin-cli",
            "username": "admin",
            "password": PASSWORD,
        }
        token = self._send("POST", "/realms/master/protocol/openid-connect/token", data=login).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        answer = self._send(method, f"/admin/realms{path}", json=json, headers=headers)
        return answer.content and answer.json()

    def register(self, redirect_uri: str) -> None:
        groups = {"claim.name": "groups", "full.path": "true", "id.token.claim": "true"}
        mapper = {"name": "groups", "protocol": "openid-connect", "config": groups}
        client = {
            "id": "xtimer",
            "clientId": "xtimer",
            "secret": SECRET,
            "redirectUris": [redirect_uri],
            "attributes": {"pkce.code.challenge.method": "S256"},
            "protocolMappers": [{**mapper, "protocolMapper": "oidc-group-membership-mapper"}],
        }
        self._admin("POST", "", {"realm": "company", "enabled": True, "revokeRefreshToken": True})
        self._admin("POST", "/company/clients", client)

    def _path_of(self, name: str) -> str:
        found = self._admin("GET", f"/company/users?exact=true&username={name}")
        return f"/company/users/{found[0]['id']}" if found else ""

    def _groups(self, path: str) -> dict[str, str]:
        return {group["name"]: group["id"] for group in self._admin("GET", f"{path}/groups")}

    def set_person(self, name: str, groups: Sequence[str], enabled: bool = True) -> None:
        if not self._path_of(name):
            profile = {"username": name, "firstName": name, "lastName": name, "email": f"{name}@example.com"}
            password = {"type": "password", "value": PASSWORD}
            self._admin("POST", "/company/users", {**profile, "credentials": [password]})
        self._admin("PUT", path := self._path_of(name), {"enabled": enabled})
        wanted, had = {group.removeprefix("/") for group in groups}, set(self._groups(path))
        for group in wanted - self._groups("/company").keys():
            self._admin("POST", "/company/groups", {"name": group})
        ids = self._groups("/company")
        for group in wanted ^ had:
            self._admin("PUT" if group in wanted else "DELETE", f"{path}/groups/{ids[group]}")

    def forget(self, name: str) -> None:
        self._admin("DELETE", self._path_of(name))

    def give_refresh_tokens(self, give: bool) -> None:
        self._admin(
            "PUT", "/company/clients/xtimer", {"attributes": {"use.refresh.tokens": str(give).lower()}}
        )


def chosen() -> Provider:
    return Keycloak() if os.environ.get("XTIMER_TEST_KEYCLOAK") else Toolkit()
