"""The README's requests, run as written against `up` from the built wheel, outside the checkout."""

import json
import os
import re
import subprocess
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from standardwebhooks import Webhook

from rig.api import wait_for
from rig.cluster import Embedded
from rig.installing import install, run_alone

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
CHINESE = (ROOT / "README.zh-CN.md").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with Embedded(folder / "data", source=install(ROOT, folder / "site")) as up:
        wait_for(lambda: "Paste this" in up.log)
        yield up


def test_the_readmes_requests_do_what_it_says(installed, receiver):
    key, secret = (re.search(pattern, installed.log)[0] for pattern in (r"xt_\w+", r"whsec_\S+"))
    create, look, delete, recur = re.findall(r"```sh\n(curl .*?)```", README, re.DOTALL)

    def run(command):
        command = command.replace("localhost:8000", installed.url).replace(
            "http://127.0.0.1:8765", receiver.url
        )
        env = {"PATH": os.environ["PATH"], "KEY": key}
        return json.loads(
            subprocess.run(command, shell=True, env=env, capture_output=True, check=True).stdout
        )

    assert run(create)["state"] == "active"
    (call,) = receiver.wait()
    assert Webhook(secret).verify(call.body, dict(call.headers)) == {"order": 1042}
    wait_for(lambda: run(look)["results"][0]["state"] == "succeeded")
    assert run(delete) == {"outcome": "already_fired"}
    assert run(recur)["next_run_at"].endswith("T02:00:00.000Z")


def test_the_chinese_readme_has_the_same_commands():
    start = README.partition("\n## Start\n")[2].partition("\n## ")[0]
    blocks, inline = re.compile(r"```.*?```", re.DOTALL), re.compile(r"(?<!`)`([^`\n]+)`(?!`)")

    assert blocks.findall(CHINESE) == blocks.findall(start) != []
    assert set(inline.findall(start)) <= set(inline.findall(CHINESE)) <= set(inline.findall(README))
    assert "](README.zh-CN.md)" in README and "](README.md)" in CHINESE


def test_the_wheel_holds_all_that_apply_needs(installed):
    timer = {"name": "a", "schedule": {"after": "1h"}, "target": {"url": "http://127.0.0.1:9/"}}
    env = {"XTIMER_URL": installed.url, "XTIMER_API_KEY": re.search(r"xt_\w+", installed.log)[0]}
    done = run_alone(
        installed.source, "-m", "xtimer_project", "apply", "-", env=env, input=json.dumps({"timers": [timer]})
    )
    [package] = distributions(path=[str(installed.source)])
    needed = {Requirement(line).name for line in package.requires if "extra ==" not in line}
    client = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]

    assert "1 created" in done
    assert {Requirement(line).name for line in client["dependencies"]} <= needed
    assert not any(name.startswith("xtimer") for name in needed)


def test_the_client_installs_alone(tmp_path):
    code = "import sys, xtimer_client; print(sorted({'django', 'celery', 'timers'} & sys.modules.keys()))"

    assert run_alone(install(ROOT / "client", tmp_path), "-c", code) == "[]\n"


def test_the_clients_own_fake_reads_schedules_beside_a_projects_timers_module(tmp_path):
    code = """
from xtimer_client.testing import FakeXtimer
fake = FakeXtimer()
fake.client().create(schedule={"cron": "0 * * * *", "timezone": "Asia/Tokyo"}, target={"url": "http://a/"})
print(len(fake.advance("1d")))
"""
    folder = install(ROOT / "client", tmp_path)
    (folder / "timers.py").touch()

    assert run_alone(folder, "-c", code) == "24\n"


@pytest.mark.parametrize("page", ["/admin/login/", "/api/docs"])
def test_pages_have_their_styles_and_scripts(installed, page):
    with httpx.Client(base_url=installed.url, trust_env=False, timeout=60) as client:
        assets = re.findall(r'(?:href|src)="([^"]+\.(?:css|js))"', client.get(page).text)

        assert assets and all(asset.startswith("/static/") for asset in assets)
        assert {client.get(asset).status_code for asset in assets} == {200}


def test_every_make_target_and_page_that_the_manual_names_exists():
    targets = set(re.findall(r"^([\w.-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    for page in [*ROOT.glob("README*.md"), *(ROOT / "docs").glob("*.md")]:
        text = page.read_text()
        assert set(re.findall(r"(?:^|`)make ([\w.-]+)", text, re.MULTILINE)) <= targets, page
        links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
        assert [link for link in links if not (page.parent / link).exists()] == [], page


def test_every_link_to_a_heading_finds_it():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = [
        (page.name, name, anchor)
        for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
        for name, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())
        if anchor not in anchors(page.parent / name if name else page)
    ]

    assert broken == []


def test_every_setting_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "xtimer_project").glob("*.py"))
    read = set(re.findall(r'\b(?:text|read|one_of)\(\s*"([A-Z_]+)"', source))
    documented = set(re.findall(r"`XTIMER_([A-Z_]+)`", (ROOT / "docs/settings.md").read_text()))

    assert "DATABASE_URL" in read and read - documented == set()


def test_every_file_that_the_architecture_page_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    folders = ("", "timers", "callbacks", "timers/store/firing")

    assert len(named) > 20
    assert [name for name in named if not any((ROOT / folder / name).exists() for folder in folders)] == []
