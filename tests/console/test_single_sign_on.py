"""A running xtimer and a real provider. With XTIMER_TEST_KEYCLOAK=1 that is Keycloak."""

import html
import re
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import ImproperlyConfigured
from playwright.sync_api import expect

from rig import browser, providers
from rig.api import Api
from rig.cluster import Embedded
from tests.conftest import or_skip
from xtimer_project import environment

TIMERS = "/admin/timers/timer/"
KEYS = {name: f"xt_{name:0<48}" for name in ("shop", "billing")}
SETUP = f"""
from django.contrib.auth.models import User
from django.core.management import call_command
for name, key in {KEYS}.items():
    open(path := "DIRECTORY/key", "w").write(key)
    call_command("app", "create", name, "--key-file", path)
User.objects.create_superuser("root", password={browser.PASSWORD!r})
"""


@pytest.fixture(scope="module")
def provider():
    with or_skip(providers.chosen) as running:
        yield running


@pytest.fixture(scope="module")
def site(provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sso")
    env = {**provider.settings, "XTIMER_SECRET_KEY": settings.SECRET_KEY, "XTIMER_LOG_LEVEL": "debug"}
    with Embedded(folder, env) as up:
        provider.register(f"{up.url}/admin/sso/callback/")
        up.shell(SETUP.replace("DIRECTORY", str(folder)))
        for name, key in KEYS.items():
            with closing(Api(up.url, key)) as api:
                timer = {"schedule": {"after": "30d"}, "target": {"url": up.url.replace(str(up.port), "9")}}
                api.put(f"/timers/of-{name}", timer).raise_for_status()
        up.database = folder / "xtimer.sqlite3"
        yield up
        assert not re.search(rf"Traceback|{re.escape(providers.SECRET)}|eyJ|code=", up.log), up.log


@pytest.fixture
def name(provider):
    yield f"p{uuid.uuid4().hex[:8]}"
    provider.give_refresh_tokens(True)


@pytest.fixture
def toolkit(provider):
    if not isinstance(provider, providers.Toolkit):
        pytest.skip("Keycloak cannot be told to spoil its tokens")
    return provider


def let_pass(site, minutes):
    """As if the provider had confirmed every login that much earlier."""
    store = SessionStore()
    with closing(sqlite3.connect(site.database, timeout=20)) as database, database:
        for key, text in database.execute("SELECT session_key, session_data FROM django_session").fetchall():
            if "sso" in (data := store.decode(text)):
                data["sso"]["at"] -= minutes * 60_000
                change = "UPDATE django_session SET session_data = ? WHERE session_key = ?"
                database.execute(change, [store.encode(data), key])


class Visitor(httpx.Client):
    def __init__(self, site):
        super().__init__(base_url=site.url, follow_redirects=True, trust_env=False, verify=False, timeout=60)
        self.event_hooks["response"].append(self._trust_loopback)

    def _trust_loopback(self, response):
        """As a browser does."""
        for cookie in self.cookies.jar:
            cookie.secure = False

    def fill_in(self, page, name, **options):
        action = html.unescape(re.search(r'<form[^>]* action="([^"]*)"', page.text)[1])
        hidden = dict(re.findall(r'name="(csrfmiddlewaretoken)" value="(\w+)', page.text))
        typed = {"username": name, "password": browser.PASSWORD, **hidden}
        return self.post(page.url.join(action), data=typed, **options)

    def way_back(self, name, **query):
        """The address at which the provider returns someone who has logged in."""
        answer = self.fill_in(self.get("/admin/sso/", params=query), name, follow_redirects=False)
        while "/sso/callback/?" not in (url := str(answer.next_request.url)):
            answer = self.get(url, follow_redirects=False)
        return url

    def sign_on(self, name, **query):
        return self.get(self.way_back(name, **query))

    def log_in(self, name):
        return self.fill_in(self.get("/admin/login/"), name)

    def sees(self):
        """The apps whose timers are listed, or None without a login."""
        page = self.get(TIMERS).raise_for_status()
        return set(re.findall(r">of-(\w+)<", page.text)) if page.url.path == TIMERS else None


@pytest.fixture
def visitor(site):
    with Visitor(site) as client:
        yield client


@contextmanager
def frozen(provider):
    provider.freeze()
    try:
        yield
    finally:
        provider.thaw()


def test_an_operator_of_one_app_views_another_until_the_groups_go(chromium, site, provider, name):
    provider.set_person(name, ["xtimer:shop:operator", "/xtimer:billing:viewer", "xtimer:none:operator"])
    page = chromium.new_page(base_url=site.url)
    page.goto(TIMERS)
    page.get_by_role("link", name="Log in with single sign-on").click()
    page.wait_for_url(f"{provider.url}/**")
    page.fill("[name=username]", name)
    page.fill("[name=password]", browser.PASSWORD)
    page.click("[type=submit]")

    shop, billing = (page.get_by_role("row", name=f"of-{app}") for app in KEYS)
    pause = page.get_by_role("button", name="Pause", exact=True)
    expect(shop.get_by_role("checkbox")).to_be_visible()
    expect(billing).to_be_visible()
    expect(billing.get_by_role("checkbox")).to_have_count(0)
    of_shop, of_billing = (row.get_by_role("link").first.get_attribute("href") for row in (shop, billing))
    page.goto(of_billing)
    expect(pause).to_have_count(0)
    assert [page.goto(url).status for url in (f"{of_billing}change/", "/admin/auth/user/")] == [403, 403]
    page.goto(of_shop)
    pause.click()
    expect(page.get_by_text("Timers paused: 1.")).to_be_visible()

    provider.set_person(name, ["xtimer:billing:viewer"])
    let_pass(site, 1)
    page.get_by_role("button", name="Resume").click()  # in the tab that has stayed open
    expect(page.get_by_text("Your role does not allow this.")).to_be_visible()
    assert [page.goto(url).status for url in (of_shop, of_billing)] == [404, 200]

    provider.set_person(name, [])
    let_pass(site, 1)
    page.reload()
    page.get_by_role("link", name="Log in with single sign-on").click()
    expect(page.get_by_text("You have no role here")).to_be_visible()
    with closing(Api(site.url, KEYS["shop"])) as api:
        assert api.get("/timers/of-shop").json()["state"] == "paused"


def test_a_login_lasts_until_the_person_is_disabled_at_the_provider(site, provider, name, visitor):
    provider.set_person(name, ["xtimer:superuser"])
    assert visitor.sign_on(name, next="/admin/auth/user/").url.path == "/admin/auth/user/"
    for _ in range(2):
        let_pass(site, 14)
        with ThreadPoolExecutor() as tabs:  # only one may use the refresh token
            assert all(seen == KEYS.keys() for seen in tabs.map(lambda _: visitor.sees(), range(6)))

    provider.set_person(name, ["xtimer:superuser"], enabled=False)
    let_pass(site, 1)

    assert visitor.sees() is None


def test_without_a_refresh_token_a_login_ends_after_15_minutes(site, provider, name, visitor):
    provider.give_refresh_tokens(False)
    provider.set_person(name, ["xtimer:shop:viewer"])
    assert visitor.sign_on(name, next="//127.0.0.1:9/").url == f"{site.url}/admin/"
    let_pass(site, 14)
    assert visitor.sees() == {"shop"}
    let_pass(site, 1)
    assert visitor.sees() is None

    provider.set_person(name, ["xtimer:billing:viewer"])
    old_cookie = visitor.cookies["sessionid"]
    visitor.get("/admin/sso/")  # the provider still knows the browser
    assert visitor.sees() == {"billing"} and visitor.cookies["sessionid"] != old_cookie


def test_a_sign_on_that_is_only_begun_is_kept_for_an_hour_and_then_deleted(site, provider, name, visitor):
    def change(statement, key):
        with closing(sqlite3.connect(site.database, timeout=20)) as database, database:
            return database.execute(f"{statement} WHERE session_key = ?", [key]).fetchall()

    def hours_left(key):
        left = "SELECT ROUND((julianday(expire_date) - julianday('now')) * 24) FROM django_session"
        return [hours for (hours,) in change(left, key)]

    provider.set_person(name, ["xtimer:shop:viewer"])
    with Visitor(site) as passer_by:
        abandoned = passer_by.get("/admin/sso/", follow_redirects=False).cookies["sessionid"]
    assert hours_left(abandoned) == [1]
    change("UPDATE django_session SET expire_date = datetime('now', '-1 minute')", abandoned)

    visitor.sign_on(name)
    assert hours_left(abandoned) == []
    visitor.get("/admin/sso/", follow_redirects=False)  # beginning again shortens no login
    assert hours_left(visitor.cookies["sessionid"]) == [settings.SESSION_COOKIE_AGE / 3600]


@pytest.mark.parametrize("how", [{"without": "id_token"}, {"claims": {"groups": None}}], ids=str)
def test_groups_that_no_id_token_gives_are_asked_for(site, toolkit, name, visitor, how):
    toolkit.set_person(name, ["xtimer:shop:viewer"])
    visitor.sign_on(name)
    toolkit.spoil(**how)
    toolkit.set_person(name, ["xtimer:billing:viewer"])
    let_pass(site, 1)
    assert visitor.sees() == {"billing"}


def test_an_account_takes_over_nobody_and_can_be_disabled_here(site, provider, visitor):
    with Visitor(site) as root, Visitor(site) as successor:
        root.log_in("root")
        provider.set_person("root", ["xtimer:shop:viewer"])
        visitor.sign_on("root")
        provider.forget("root")
        provider.set_person("root", ["xtimer:billing:viewer"])
        successor.sign_on("root")
        assert [each.sees() for each in (root, visitor, successor)] == [KEYS.keys(), {"shop"}, {"billing"}]

        namesake = re.search(r"sso:root#\w+", root.get("/admin/auth/user/").text)[0]
        site.run("person", "set", namesake, "--disable")
        assert successor.sees() is None
        assert "You are disabled here" in successor.get("/admin/sso/").text


def test_a_login_counts_once_and_only_in_the_browser_that_began_it(site, provider, name, visitor):
    provider.set_person(name, ["xtimer:shop:viewer"])
    url = httpx.URL(visitor.way_back(name))
    with Visitor(site) as other:
        assert "Start again" in other.get(url).text
        state = httpx.URL(other.get("/admin/sso/", follow_redirects=False).headers["Location"]).params[
            "state"
        ]
        assert "Start again" in other.get(url.copy_set_param("state", state)).text  # PKCE
        assert other.sees() is None
    with Visitor(site) as owner:
        url = owner.way_back(name)
        assert "Start again" not in owner.get(url).text and owner.sees() == {"shop"}
        assert "Start again" in owner.get(url).text


@pytest.mark.parametrize(
    "how",
    [
        {"forged": True},
        {"without": "id_token"},
        {"claims": {"exp": 1}},
        {"claims": {"nonce": "of another login"}},
        {"claims": {"aud": "another client"}},
        {"claims": {"iss": "http://127.0.0.1:9"}},
    ],
    ids=str,
)
def test_a_forged_or_expired_token_is_refused(site, toolkit, name, visitor, how):
    toolkit.set_person(name, ["xtimer:superuser"])
    toolkit.spoil(**how)
    assert "Start again" in visitor.sign_on(name).text
    assert visitor.sees() is None


def test_a_provider_that_hangs_holds_up_no_local_person(site, provider, name):
    provider.set_person(name, ["xtimer:shop:viewer"])
    root, *others = (Visitor(site) for _ in range(7))
    root.log_in("root")
    for each in others:
        each.sign_on(name)
    let_pass(site, 1)

    with frozen(provider), ThreadPoolExecutor(len(others)) as threads:
        asked = [threads.submit(each.sees) for each in others]
        while sum(each.done() for each in asked) < len(others) - 2:
            time.sleep(0.02)
        assert root.sees() == KEYS.keys()
        assert sum(each.done() for each in asked) == len(others) - 2  # two still wait for the provider
        assert [each.result() for each in asked] == [{"shop"}] * len(others)
    for each in (root, *others):
        each.close()


def test_wrong_settings_are_named_at_the_login(site, provider, name):
    """The last test of the site, which it leaves with a wrong issuer."""
    provider.set_person(name, ["xtimer:shop:viewer"])

    def restart(**changed):
        site.web.kill()
        site.web.env = {**site.env, **changed}
        site.web.start()

    with Visitor(site) as before, Visitor(site) as visitor:
        before.sign_on(name)
        restart(XTIMER_OIDC_CLIENT_SECRET=f"{providers.SECRET}, mistyped")
        assert "check XTIMER_OIDC_CLIENT_ID and its secret" in visitor.sign_on(name).text
        let_pass(site, 15)
        assert before.sees() is None
        restart(XTIMER_OIDC_ISSUER=f"{provider.issuer}-mistyped")
        assert "check XTIMER_OIDC_ISSUER" in visitor.get("/admin/sso/").text


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"ISSUER": "login.example.com"}, "XTIMER_OIDC_ISSUER is not valid"),
        ({"ISSUER": "http://login.example.com"}, "such as https://"),
        ({"ISSUER": "https://me:secret@login.example.com"}, "XTIMER_OIDC_ISSUER is not valid"),
        ({"CLIENT_SECRET": " "}, "also set XTIMER_OIDC_CLIENT_SECRET."),
        ({}, "the 'oidc' extra"),
    ],
)
def test_a_wrong_setting_stops_the_start(monkeypatch, changed, said):
    given = {"ISSUER": "https://login.example.com", "CLIENT_ID": "xtimer", "CLIENT_SECRET": "s", **changed}
    for name, value in given.items():
        monkeypatch.setenv(f"XTIMER_OIDC_{name}", value)
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    with pytest.raises(ImproperlyConfigured, match=said):
        environment.single_sign_on()
