"""Pages say what is so, in the words of their forms."""

import json

import pytest
from django.conf import settings

from tests.console.english import ROOT
from tests.console.support import controls, filled, timer_page, words
from tests.stepping import URL
from timers.admin import repeated_forms
from timers.models import Throttle
from timers.store.accounts import brokers

ADD, NEW = "timers/timer/add/", {"schedule-after": "1h", "target-http-urls": URL}


def in_chinese(person):
    person.client.cookies[settings.LANGUAGE_COOKIE_NAME] = "zh-hans"
    return person


def test_messages_name_fields_as_the_form_does(api, clock, operator):
    api.put("/calendars/office", {})
    api.set("payday", {"cron": "0 9 10 * *", "calendar": "office"})
    api.set("first", {"every": "1h"}, on_failure="payday")
    deleting = {"action": "delete", "id": timer_page("payday").split("/")[-2], "confirmed": ""}

    assert "Set “A time on a day off” to" in words(operator.get(timer_page("payday")))
    assert "is the “After a final failure, run” of" in words(operator.post("timers/timer/act/", deleting))
    assert "Write days (30d)" in words(operator.submit(ADD, {**NEW, "schedule-after": "1 month"}))


def test_advice_about_a_schedule_is_no_obstacle(api, clock, operator):
    api.put("/calendars/office", {"country": "DE"})
    api.set("t", {"cron": "0 9 * * *", "calendar": "office", "timezone": "Europe/Berlin"})

    page = operator.get(timer_page("t"))

    assert "Give it a subdivision" in words(page) and "subdivision" not in str(page.context["obstacles"])


def test_a_timer_whose_broker_is_gone_says_so(api, operator):
    brokers.set_broker("orders", "redis://broker.invalid/0", [api.app], "a test")
    api.set("t", {"every": "1h"}, target={"type": "queue", "broker": "orders", "queue": "q", "body": "x"})
    assert "Its calls will fail" not in words(operator.get(timer_page("t")))

    brokers.delete_broker("orders", "a test")

    assert "Its calls will fail" in words(operator.get(timer_page("t")))


def test_json_errors_are_chinese_and_small_numbers_are_plain(api, operator):
    api.put("/throttles/slow", {"per_second": 0.00001})
    reader = in_chinese(operator)

    errors = reader.submit(ADD, {**NEW, "target-http-json": "{order: 1}"}).context["form"].errors
    assert errors["target-http-json"][0].startswith("这不是有效的 JSON，错在第 1 行第 2 列。")
    assert "0.00001" in words(reader.get("timers/throttle/"))
    form = f"timers/throttle/{Throttle.objects.get().pk}/change/"
    assert controls(reader.get(form))["per_second"] == "0.00001"
    assert "0.00001" in words(reader.submit(form, {"per_second": "0"}))


@pytest.mark.parametrize(
    ("country", "part", "stored"),
    [("中国", "", ("CN", None)), ("Germany", "Bavaria", ("DE", "BY")), ("德国", "巴伐利亚", ("DE", "BY"))],
)
def test_a_calendar_takes_places_by_their_names(api, operator, country, part, stored):
    operator.submit("timers/calendar/add/", {"name": "office", "country": country, "subdivision": part})

    calendar = api.get("/calendars/office").json()
    assert (calendar["country"], calendar.get("subdivision")) == stored


@pytest.mark.parametrize(
    ("typed", "found"),
    [("team:pay env:prod", "both"), ("team: pay， env：prod", "both"), ("note:see env:prod", "odd")],
)
def test_the_filters_take_several_labels(api, service, operator, typed, found):
    api.set("both", {"after": 0}, labels={"team": "pay", "env": "prod"})
    api.set("odd", {"after": 0}, labels={"team": "pay", "note": "see env:prod"})
    service.fire()

    for page in ("timers/timer/", "timers/execution/"):
        assert [str(row["timer"]) for row in operator.get(page, label=typed).context["rows"]] == [found]


def test_the_audit_log_finds_a_deleted_one_shot_by_a_part_of_its_name(api, operator):
    api.set("cancel-order-1042", {"after": "1h"})
    api.delete("/timers/cancel-order-1042")

    rows = operator.get("timers/auditentry/", subject="1042").context["entries"]

    assert sorted(row.entry.action for row in rows) == ["timer.create", "timer.delete"]


def test_a_secret_header_that_was_set_meanwhile_is_not_replaced_silently(api, operator):
    api.set("t", {"every": "1h"}, target={"url": URL, "headers": {"Authorization": "Bearer old"}})
    form = timer_page("t") + "change/"
    second_tab = controls(operator.get(form))
    operator.submit(form, {"target-http-headers": "Authorization: Bearer first"})

    answer = operator.post(form, {**second_tab, "target-http-headers": "Authorization: Bearer second"})

    assert answer.context["form"].changed_meanwhile == ["target-http-headers"]
    assert "Bearer first" not in answer.text


def test_a_change_of_password_whose_answer_was_lost_is_not_denied(operator):
    operator.user.set_password("the old password")
    operator.user.save()
    operator.client.force_login(operator.user)
    new = dict.fromkeys(("new_password1", "new_password2"), "long and unusual")
    form = filled(operator.get("password_change/"), "", {"old_password": "the old password", **new})
    login = operator.client.cookies["sessionid"].value
    operator.client.post(*form)
    operator.client.cookies["sessionid"] = login

    said = words(operator.client.post(*form, follow=True))

    assert "This is done already" in said and "Nothing was done" not in said


def test_a_refusal_for_want_of_a_turn_is_a_page(api, operator, monkeypatch):
    monkeypatch.setattr(repeated_forms, "PATIENCE_SECONDS", 0.1)
    form = filled(in_chinese(operator).get(f"timers/app/{api.app.pk}/"), "rotate")

    with repeated_forms.alone(form[0], None):
        answer = operator.client.post(*form)

    assert (answer.status_code, answer["Content-Type"]) == (429, "text/html; charset=utf-8")
    assert "请稍后刷新" in answer.content[: int(answer["Content-Length"])].decode(errors="ignore")


def test_the_apis_page_has_an_entry_for_every_status():
    """Swagger UI looks for the status itself, and else for `default`."""
    described = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]

    assert all("default" in each["responses"] for path in described.values() for each in path.values())
