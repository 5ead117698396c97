import re
import uuid

import pytest
from aiohttp import web
from playwright.sync_api import expect

from rig import browser
from rig.api import wait_for
from rig.cluster import Embedded


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("console")) as running:
        browser.create_superuser(running, "root")
        yield running


@pytest.fixture(scope="module")
def apps(site):
    return {name: site.create_app(name) for name in ("shop", "billing")}


@pytest.fixture(scope="module")
def root(chromium, site):
    return browser.log_in(chromium, site.url, "root")


@pytest.fixture(scope="module")
def log_in(chromium, site, apps, root):
    def as_a_new(role, **options):
        name = f"{role}-{uuid.uuid4().hex[:6]}"
        browser.add_person(root, name, role, "shop")
        return browser.log_in(chromium, site.url, name, **options)

    return as_a_new


def test_an_operator_handles_an_incident(log_in, site, apps, receiver):
    receiver.handlers["/refund"] = lambda call: web.Response(status=503, text="<b>ledger</b> is locked")
    page, requested, errors = log_in("operator", zone="Asia/Shanghai"), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    page.get_by_role("link", name="alarm Timers").click()
    page.get_by_role("link", name="New timer").click()
    page.get_by_label("Name", exact=True).fill("refund-1042")
    page.get_by_label("Fires").select_option("cron")
    page.get_by_label("Expression").fill("0 10 * * *")
    expect(page.locator("#preview")).to_contain_text("At 10:00, every day (Asia/Shanghai)")
    expect(page.locator("#preview time")).to_contain_text(["10:00:00 +08:00"] * 5)
    page.get_by_label("Fires").select_option("after")
    page.get_by_label("Delay").fill("500ms")
    page.get_by_label("URL", exact=True).fill(f"{receiver.url}/refund")
    page.locator("[name=target-http-json]").fill('{"order": 1042}')
    page.get_by_label("Most attempts").fill("1")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The timer is set.")).to_be_visible()

    wait_for(lambda: apps["shop"].all("/executions", timer="refund-1042", state="failed"))
    page.get_by_role("link", name="Dashboard").click()
    page.get_by_role("link", name="Failed for good").click()
    page.get_by_role("row", name="refund-1042").locator("time").click()
    expect(page.locator("tbody")).to_contain_text("answered 503")
    expect(page.locator("tbody pre")).to_have_text("<b>ledger</b> is locked")
    page.wait_for_load_state()
    page.get_by_text("Copy as curl").click()
    assert page.evaluate("getSelection().toString()").startswith("curl ")

    del receiver.handlers["/refund"]
    page.go_back()
    page.get_by_label("refund-1042").check()
    page.get_by_role("link", name="Replay failed executions").click()
    expect(page.get_by_text("Only the rows that you ticked: 1.")).to_be_visible()
    page.get_by_label("Calls a second").fill("10")
    page.get_by_role("button", name="Replay 1", exact=True).click()
    expect(page.get_by_text("Executions being sent again: 1.")).to_be_visible()
    wait_for(lambda: apps["shop"].all("/executions", timer="refund-1042", state="succeeded"))
    expect(page.get_by_text("Timers can fire.")).to_be_visible()
    page.goto("/admin/timers/execution/?timer=refund")
    page.get_by_role("link", name="refund-1042").click()
    expect(page.locator("tbody .x-badge")).to_have_text("Succeeded")
    page.goto("/admin/timers/auditentry/")
    expect(page.get_by_role("row", name="replay.start")).to_contain_text("operator-")

    first, second = receiver.calls
    assert (second.id, second.method, second.json(), second.status) == (
        first.id,
        "POST",
        {"order": 1042},
        200,
    )
    assert [url for url in requested if not url.startswith(site.url)] == []
    assert errors == []


def test_a_viewer_changes_nothing_and_sees_no_other_app(log_in, apps, receiver):
    for app, name in (("shop", "our-report"), ("billing", "their-invoice")):
        apps[app].put(f"/timers/{name}", {"schedule": {"every": "1d"}, "target": {"url": receiver.url}})
        apps[app].post(f"/timers/{name}/run")
    theirs = apps["billing"].all("/executions")[0]["id"]
    page = log_in("viewer")

    links = page.locator("#nav-sidebar-inner a[href^='/admin/timers/']")
    paths = [link.get_attribute("href") for link in links.all()]
    assert len(paths) == 9
    for path in ["/admin/", *paths]:
        page.goto(path)
        expect(page.locator("#content")).not_to_contain_text(re.compile("billing|their-invoice"))
        expect(page.locator("#content form[method=post] button")).to_have_count(0)
    assert page.goto(f"/admin/timers/execution/{theirs}/").status == 404

    page.goto("/admin/timers/timer/")
    page.get_by_role("link", name="our-report").click()
    expect(page.locator("#next-runs time")).to_have_count(5)
    expect(page.locator("#content button")).to_have_count(0)
    token = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
    sent = {"csrfmiddlewaretoken": token, "action": "pause", "id": page.url.split("/")[-2]}
    refused = page.request.post("/admin/timers/timer/act/", form=sent)
    assert (refused.status, "Your role does not allow this." in refused.text()) == (403, True)
    assert apps["shop"].get("/timers/our-report").json()["state"] == "active"


def test_what_a_browser_does_to_text_does_not_change_a_timer(log_in, apps):
    target = {"url": "http://orders.invalid/", "body": "\n a\r\nb\rc\0 \u2028 </textarea> \n"}
    timer = {"schedule": {"after": "9h"}, "target": target, "labels": {" k ": " v "}, "parts": ["7"]}
    before = apps["shop"].put("/timers/awkward", timer).raise_for_status().json()
    page = log_in("operator", language="zh-CN")

    page.goto("/admin/timers/timer/?q=awkward")
    page.get_by_role("link", name="awkward").click()
    page.get_by_role("link", name="编辑").click()
    page.get_by_role("button", name="保存").click()

    expect(page.get_by_text("没有任何更改。")).to_be_visible()
    assert apps["shop"].get("/timers/awkward").json() == before


def test_a_form_survives_back_a_lost_network_and_a_double_click(log_in, apps, receiver):
    page = log_in("operator", zone="Etc/GMT-8")
    typed = {"name": "standup", "schedule-cron": "0 10 * * *", "schedule-timezone": "Europe/Berlin"}
    typed["target-http-urls"] = receiver.url
    page.goto("/admin/timers/timer/add/")
    page.get_by_label("Fires").select_option("cron")
    for name, text in typed.items():
        page.locator(f"[name={name}]").fill(text)

    page.get_by_role("link", name="Calendars").click()
    page.wait_for_url("**/calendar/")  # Chromium refuses to go back while it changes pages
    page.go_back()
    expect(page.locator("#preview")).to_contain_text("At 10:00, every day (Europe/Berlin)")
    assert {name: page.locator(f"[name={name}]").input_value() for name in typed} == typed

    page.context.set_offline(True)
    page.get_by_label("Expression").fill("0 11 * * *")
    expect(page.locator("#preview")).to_contain_text("There is no preview")
    page.context.set_offline(False)
    page.get_by_role("button", name="Save").dblclick()
    expect(page.get_by_text("The timer is set.")).to_be_visible()
    assert apps["shop"].get("/timers/standup").json()["schedule"]["cron"] == "0 11 * * *"


def fail_once(app, name, target):
    app.put(f"/timers/{name}", {"schedule": {"after": 0}, "target": target, "retry": {"max_attempts": 1}})
    return wait_for(lambda: app.all("/executions", timer=name, state="failed"))[0]["id"]


def save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save").click()


def go_back(page):
    page.wait_for_load_state()
    page.go_back()


def test_a_choice_that_is_taken_back_after_back_is_kept(root, apps):
    browser.add_person(root, "vera", "viewer", "shop")
    root.get_by_role("link", name="vera").click()
    root.get_by_label("Role").select_option("superuser")
    save(root)

    go_back(root)
    root.get_by_label("Role").select_option("viewer")
    save(root)
    expect(root.get_by_label("Role")).to_have_value("viewer", timeout=2000)
    save(root)

    expect(root.get_by_role("row", name="vera")).to_contain_text("Viewer")


def test_a_draft_outlasts_a_new_language_and_a_login_but_its_secrets_do_not(chromium, site, apps):
    page = browser.log_in(chromium, site.url, "root")
    page.goto("/admin/timers/timer/add/")
    page.get_by_label("Fires").select_option("cron")
    page.get_by_label("Name", exact=True).fill("half-done")
    page.get_by_label("Headers").fill("Authorization: Bearer s3cret")
    page.get_by_label("URL", exact=True).fill("http://me:s3cret@orders.invalid/")

    page.get_by_title("Language and time zone").click()
    page.wait_for_url("**/preferences/**")
    go_back(page)
    expect(page.get_by_label("Name", exact=True)).to_have_value("half-done")
    expect(page.get_by_label("Headers")).to_have_value("")
    stored = page.evaluate("JSON.stringify([history.state, {...sessionStorage}])")
    assert "half-done" in stored and "s3cret" not in stored
    expect(page.get_by_text("was not kept")).to_have_count(2)

    page.get_by_title("Language and time zone").click()
    page.get_by_label("Language", exact=True).select_option("zh-hans")
    save(page)
    expect(page.locator("[name=name]")).to_have_value("half-done")
    page.context.clear_cookies(name="sessionid")
    page.locator("[name=app]").select_option(label="shop")
    page.get_by_role("button", name="保存").click()
    page.fill("[name=username]", "root")
    page.fill("[name=password]", browser.PASSWORD)
    page.click("#login-form button")
    expect(page.locator("[name=name]")).to_have_value("half-done")
    expect(page.locator("[name=schedule-cron]")).to_be_visible()


def test_back_opens_the_answer_to_a_form_again(root, apps):
    root.goto("/admin/timers/app/")
    root.get_by_role("link", name="shop").click()
    root.get_by_label("Address").fill("nonsense")
    root.get_by_role("button", name="Add an address").click()
    expect(root.locator(".x-field.wrong")).to_be_visible()
    root.get_by_role("link", name="Calendars").click()
    root.wait_for_url("**/calendar/")

    go_back(root)

    expect(root.get_by_role("heading", name="API keys")).to_be_visible()


def test_a_replay_takes_the_filters_as_they_are_shown(root, apps, receiver):
    for name in ("shown", "unshown"):
        fail_once(apps["billing"], name, {"url": f"{receiver.url}/?status=500"})
    root.goto("/admin/timers/execution/")

    root.get_by_label("Timer or execution id").fill("shown")
    root.get_by_role("link", name="Replay failed executions").click()

    expect(root.get_by_role("button", name="Replay 1", exact=True)).to_be_enabled(timeout=5000)
    root.get_by_label("Timer or execution id").fill("unshown")
    expect(root.get_by_role("button", name="Replay 1", exact=True)).to_be_disabled()


def test_an_executions_page_and_its_buttons_follow_it(root, apps, receiver):
    pk = fail_once(apps["billing"], "followed", {"url": f"{receiver.url}/slow?status=500"})
    apps["billing"].put("/throttles/gate", {"paused": True})
    apps["billing"].patch("/timers/followed", {"throttle": "gate"}).raise_for_status()
    root.goto(f"/admin/timers/execution/{pk}/")

    def retry():
        root.get_by_role("button", name="Retry").click()
        root.get_by_role("button", name="Yes, go ahead").click()
        expect(root.get_by_text("Executions sent again: 1.")).to_be_visible()

    retry()
    expect(root.locator(".x-badge")).to_have_text("Pending")
    apps["billing"].put("/throttles/gate", {"paused": False})

    expect(root.locator(".x-badge")).to_have_text("Failed", timeout=15_000)
    expect(root.locator("tbody tr")).to_have_count(2)
    retry()


def test_the_dashboard_fits_a_phone_and_a_laptop(root, apps, receiver):
    timer = {"schedule": {"after": 0}, "target": {"url": f"{receiver.url}/?status=500"}, "parts": 60}
    apps["billing"].put("/timers/many", {**timer, "retry": {"max_attempts": 1}})
    wait_for(lambda: len(apps["billing"].all("/executions", timer="many", state="failed")) == 60)
    apps["billing"].post("/executions/replay", {"timer": "many", "per_second": 1}).raise_for_status()

    root.set_viewport_size({"width": 375, "height": 667})
    root.goto("/admin/")
    expect(root.get_by_role("button", name="Stop")).to_be_in_viewport(ratio=1, timeout=2000)
    root.get_by_role("button", name="Stop").click()
    expect(root.get_by_text("Stopped after")).to_be_visible()
    for width in (1100, 1280, 1440):
        root.set_viewport_size({"width": width, "height": 900})
        tops = root.locator("#figures > *").evaluate_all("all => all.map((each) => each.offsetTop)")
        assert len({tops.count(top) for top in tops}) == 1


def test_a_schedule_is_chosen_without_syntax(root, apps):
    root.goto("/admin/timers/timer/add/")
    root.get_by_label("Fires").select_option(label="Weekly", timeout=2000)
    root.get_by_label("Times of day").fill("9:30, 5:30 pm")
    for day in ("Tue", "Fri"):
        root.get_by_label(day, exact=True).check()

    expect(root.locator("#preview code")).to_have_text("cron: 30 9,17 * * TUE,FRI")
    expect(root.locator("#preview")).to_contain_text("At 09:30 and 17:30, on Tuesday and Friday")
