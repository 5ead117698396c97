"""Chromium, driven by Playwright: the one on PATH, or the one that XTIMER_TEST_CHROMIUM names."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

from rig import Missing
from rig.cluster import Deployment

PASSWORD = "correct horse battery"


@contextmanager
def chromium() -> Iterator[Browser]:
    named = os.environ.get("XTIMER_TEST_CHROMIUM")
    found = map(shutil.which, [named] if named else ["chromium", "chromium-browser", "google-chrome"])
    if not (program := next(filter(None, found), None)):
        raise Missing("Chromium was not found: install it, or name it in XTIMER_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def create_superuser(deployment: Deployment, name: str) -> None:
    code = f"User.objects.create_superuser({name!r}, password={PASSWORD!r})"
    deployment.run("shell", "--command", code)


def log_in(browser: Browser, url: str, name: str, language: str = "en", zone: str = "UTC") -> Page:
    """A browser window of its own, on the dashboard."""
    page = browser.new_page(
        base_url=url,
        locale=language,
        timezone_id=zone,
        viewport={"width": 1440, "height": 900},
        ignore_https_errors=True,  # a test's proxy has a throwaway certificate
    )
    page.goto("/admin/")
    page.fill("[name=username]", name)
    page.fill("[name=password]", PASSWORD)
    page.click("#login-form button")
    page.wait_for_url("**/admin/")
    return page


def add_person(page: Page, name: str, role: str, app: str) -> None:
    """`page` is a superuser's, in English."""
    page.goto("/admin/auth/user/add/")
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Role").select_option(role)
    page.locator("#id_apps").get_by_label(app, exact=True).check()
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/admin/auth/user/")
