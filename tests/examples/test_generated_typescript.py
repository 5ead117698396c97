import re
import subprocess

import pytest

from rig import Missing
from rig.cluster import SOURCE
from rig.process import find_program

NPM_PACKAGES = ["openapi-typescript@7.13.0", "openapi-fetch@0.17.0", "typescript@5.9.3"]
TYPESCRIPT = """
import createClient from "openapi-fetch";
import type { components, paths } from "./xtimer";

const xtimer = createClient<paths>();
xtimer.POST("/api/v1/timers", { body: README });
xtimer.POST("/api/v1/batch", { body: { delete: ["a"] } });
const durations: components["schemas"]["Duration"][] = [900, "15m"];
const instants: components["schemas"]["Instant"][] = [1798761600, "2027-01-01T00:00:00Z"];
// @ts-expect-error
xtimer.POST("/api/v1/timers", { body: { schedule: { after: true }, target: { url: "http://orders/" } } });
// @ts-expect-error
xtimer.POST("/api/v1/timers", { body: { schedule: { after: "3s" } } });
"""


def program(name, package):
    try:
        return find_program(name, install=package)
    except Missing as missing:
        pytest.skip(str(missing))


def test_a_client_from_openapi_typescript_type_checks_the_readmes_request(tmp_path):
    request = re.search(r"/api/v1/timers .*? -d '(.*?)'", (SOURCE / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "use.ts").write_text(TYPESCRIPT.replace("README", request))
    tools = tmp_path / "node_modules/.bin"
    for command in (
        [program("npm", "npm"), "install", "--prefix", ".", "--no-audit", "--ignore-scripts", *NPM_PACKAGES],
        [tools / "openapi-typescript", SOURCE / "docs/openapi.json", "-o", "xtimer.ts"],
        [
            tools / "tsc",
            "--strict",
            "--noEmit",
            "--skipLibCheck",
            "--module",
            "preserve",
            "--target",
            "es2022",
            "use.ts",
        ],
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
