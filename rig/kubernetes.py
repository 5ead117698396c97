"""Kubernetes' API server, etcd and controllers on loopback. With no node, pods are made but not run."""

import json
import secrets
import subprocess
from pathlib import Path
from typing import Any

import yaml

from rig.certificates import certify
from rig.process import HOST, Process, free_port
from rig.servers import Server


class Kubernetes(Server):
    def __init__(self, programs: Path) -> None:
        super().__init__("kubernetes")
        self.programs, here, token = programs, self.directory, secrets.token_hex(16)
        certify([HOST], ca := here / "ca.pem", pem := here / "server.pem")
        (here / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://{HOST}:{self.port}", "certificate-authority": str(ca)}
        config = {
            "clusters": [{"name": "here", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "here", "context": {"cluster": "here", "user": "admin"}}],
            "current-context": "here",
        }
        (here / "config").write_text(yaml.safe_dump(config))
        self.env = {"HOME": str(here), "KUBECONFIG": str(here / "config")}
        store, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
        etcd = {
            **dict.fromkeys(["listen-client-urls", "advertise-client-urls"], store),
            **dict.fromkeys(["listen-peer-urls", "initial-advertise-peer-urls"], peers),
            "initial-cluster": f"default={peers}",
        }
        server = {
            **dict.fromkeys(["bind-address", "advertise-address"], HOST),
            **dict.fromkeys(["tls-cert-file", "tls-private-key-file"], pem),
            **dict.fromkeys(["service-account-key-file", "service-account-signing-key-file"], pem),
            "secure-port": self.port,
            "etcd-servers": store,
            "token-auth-file": here / "tokens",
            "service-account-issuer": cluster["server"],
            "service-cluster-ip-range": "10.96.0.0/24",  # only numbers: nothing routes them
            "endpoint-reconciler-type": "none",  # which would refuse a loopback address
        }
        controllers = {
            "kubeconfig": here / "config",
            "secure-port": 0,
            "leader-elect": "false",
            "controllers": "deployment,replicaset,job,serviceaccount,garbagecollector",
        }
        self.command = self._command("kube-apiserver", server)
        self.etcd = Process("etcd", self._command("etcd", etcd), here, self.env)
        self.controllers = Process(
            "controllers", self._command("kube-controller-manager", controllers), here, self.env
        )

    def _command(self, program: str, options: dict[str, Any]) -> list[str]:
        return [str(self.programs / program), *(f"--{name}={value}" for name, value in options.items())]

    def is_ready(self) -> bool:
        return super().is_ready() and self.run("kubectl", "get", "--raw", "/readyz").returncode == 0

    def start(self, wait: bool = True) -> None:
        self.etcd.start()
        super().start()
        self.controllers.start()

    def close(self) -> None:
        self.controllers.kill()
        self.etcd.kill()
        super().close()

    def run(self, program: str, *args: str, input: str = "") -> subprocess.CompletedProcess[str]:
        command = [str(self.programs / program), *args]
        return subprocess.run(command, env=self.env, input=input, capture_output=True, text=True)

    def get(self, kind: str, *options: str) -> list[dict[str, Any]]:
        return json.loads(self.run("kubectl", "get", kind, "--output=json", *options).stdout)["items"]
