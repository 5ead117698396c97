"""Squid as an egress proxy: it wants a login, and calls only loopback."""

import subprocess
from pathlib import Path
from urllib.parse import quote

from rig.process import HOST, find_program
from rig.servers import Server


class Squid(Server):
    """It alone knows the name partner.test, which is HOST. It refuses to call 127.0.0.9."""

    user, password = "xtimer", "p@ss/w0rd-of-squid"

    def __init__(self) -> None:
        program = find_program("squid", install="squid")
        helper = find_program("basic_ncsa_auth", install="squid", also_in=["/usr/lib/squid"])
        openssl = find_program("openssl", install="openssl")
        super().__init__("squid")
        self.address = f"{HOST}:{self.port}"
        self.url = f"http://{self.user}:{quote(self.password, safe='')}@{self.address}"
        self.directory.chmod(0o777)  # started by root, it becomes another user
        hashed = subprocess.check_output([openssl, "passwd", "-apr1", self.password], text=True)
        (self.directory / "logins").write_text(f"{self.user}:{hashed}")
        (self.directory / "hosts").write_text(f"{HOST} partner.test\n")
        (self.directory / "squid.conf").write_text(
            f"""
            http_port {self.address}
            udp_incoming_address {HOST}
            dns_nameservers {HOST}
            visible_hostname squid.test
            hosts_file {self.directory}/hosts
            auth_param basic program {helper} {self.directory}/logins
            auth_param basic children 1 startup=1 queue-size=4096
            acl known proxy_auth REQUIRED
            acl loopback dst 127.0.0.0/8
            acl blocked dst 127.0.0.9
            http_access deny !known
            http_access deny blocked
            http_access allow loopback
            http_access deny all
            logformat short %rm %ru %>Hs
            access_log stdio:{self.directory}/access.log short
            cache deny all
            cache_mem 0
            cache_log /dev/null
            pid_filename none
            pinger_enable off
            max_filedescriptors 4096
            """
        )
        self.command = [program, "-N", "-d1", "-n", f"x{self.port}", "-f", f"{self.directory}/squid.conf"]

    def requests(self) -> list[str]:
        """Such as "CONNECT 127.0.0.1:443 200". A tunnel is listed once it has closed."""
        return (self.directory / "access.log").read_text().splitlines()

    def close(self) -> None:
        super().close()
        for shared_memory in Path("/dev/shm").glob(f"x{self.port}-*.shm"):
            shared_memory.unlink()
