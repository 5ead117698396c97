"""The servers that apps really run, as receivers. Each has a folder, `files`, that holds what it serves."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from rig.process import HOST, Missing, find_program
from rig.servers import Server

APACHE_MODULES = Path("/usr/lib/apache2/modules")


class WebServer(Server):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.url = f"http://{HOST}:{self.port}"
        self.files = self.directory / "files"
        self.files.mkdir()
        # Started by root, these servers work as another user.
        self.directory.chmod(0o755)
        self.files.chmod(0o777)

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            path = self.files / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


class Apache(WebServer):
    """With PHP. `settings` are further lines of its configuration, such as `Redirect 301 /old /job.php`."""

    def __init__(self, files: Mapping[str, str], *settings: str) -> None:
        program = find_program("apache2", install="apache2")
        if not (php := next(APACHE_MODULES.glob("libphp*.so"), None)):
            raise Missing("PHP for Apache was not found: install libapache2-mod-php")
        super().__init__("apache")
        self.write(files)
        modules = ("mpm_prefork", "authz_core", "alias", "dir", "ssl")
        lines = [
            *(f"LoadModule {name}_module {APACHE_MODULES}/mod_{name}.so" for name in modules),
            f"LoadModule php_module {php}",
            f"Listen {HOST}:{self.port}",
            f"ServerName {HOST}",
            f"DocumentRoot {self.files}",
            f"PidFile {self.directory}/pid",
            f"ErrorLog {self.log_path}",
            *("User nobody", "Group nogroup", "StartServers 2", "MinSpareServers 2"),
            "DirectoryIndex index.php",
            "php_value output_buffering 0",
            *(r"<FilesMatch \.php$>", "SetHandler application/x-httpd-php", "</FilesMatch>"),
            *settings,
        ]
        (self.directory / "apache.conf").write_text("\n".join([*lines, ""]))
        self.command = [program, "-d", str(self.directory), "-f", "apache.conf", "-DFOREGROUND"]


class Gunicorn(WebServer):
    """`source` is a module that defines the WSGI `application`."""

    def __init__(self, source: str, workers: int = 2) -> None:
        program = find_program("gunicorn", install="gunicorn", also_in=[str(Path(sys.executable).parent)])
        super().__init__("gunicorn")
        self.write({"app.py": source})
        self.cwd = self.files
        self.command = [program, f"--bind={HOST}:{self.port}", f"--workers={workers}", "app"]


class Uwsgi(WebServer):
    """It closes each connection after one answer, without saying so."""

    def __init__(self, source: str) -> None:
        program = find_program("uwsgi", install="uwsgi")
        if not shutil.which("uwsgi_python3"):
            raise Missing("Python for uWSGI was not found: install uwsgi-plugin-python3")
        super().__init__("uwsgi")
        self.write({"app.py": source})
        self.cwd = self.files
        self.command = [
            program,
            "--plugin=python3",
            f"--http-socket={HOST}:{self.port}",
            "--wsgi-file=app.py",
        ]
        self.command += ["--master", "--processes=2", "--listen=1024", "--disable-logging"]


class Nginx(WebServer):
    """`settings` are lines of its one `server` block."""

    def __init__(self, *settings: str) -> None:
        program = find_program("nginx", install="nginx")
        super().__init__("nginx")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        lines = [
            "daemon off; pid pid; error_log stderr; events {}",
            "http { access_log off;",
            *(f"{kind}_temp_path {kind};" for kind in kinds),
            f"server {{ listen {HOST}:{self.port}; root {self.files};",
            *settings,
            "}}",
        ]
        (self.directory / "nginx.conf").write_text("\n".join(lines))
        self.command = [program, "-p", str(self.directory), "-c", "nginx.conf", "-e", "stderr"]
