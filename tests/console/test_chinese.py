"""What the API says in English, a Chinese console says in Chinese."""

import gettext
from string import Formatter
from unittest.mock import patch

import pytest
from django.conf import settings
from django.db import connection

from tests.console import english
from tests.console.support import timer_page, words
from tests.executions import Execution
from tests.stepping import URL
from tests.timing.support import in_chinese
from timers.messages import Message as _
from timers.messages import cleaned, sentences
from timers.models.reasons import REASON_COLUMN_LENGTH, REASON_LENGTH, dump_reason, load_reason
from timers.store import sql
from timers.targets import Outcome, Tried

# The values that Chinese has no use for: an English ending, or a route of the API.
LEFT_OUT = {
    "ordinal\x04{}{}": {1},
    "{}{} to last": {1},
    "There is no {} named '{}'. Create it first, with PUT /{}s/{}.": {2, 3},
    "In the {} field, {} starts over after {}, so the gaps are not all {} {}s. For even gaps, use an rrule: "
    "FREQ={};INTERVAL={}.": {4},
}


def answered(host, status):
    return _("{} answered {}.").format(host, status)


def fields(pattern):
    return [field for _words, field, *_rest in Formatter().parse(pattern) if field is not None]


@pytest.fixture
def reader(operator):
    operator.client.cookies[settings.LANGUAGE_COOKIE_NAME] = "zh-hans"
    return operator


def test_every_message_has_its_chinese_with_its_values():
    chinese = gettext.NullTranslations()
    for package in ("timers", "callbacks", "monitoring"):
        chinese.add_fallback(gettext.translation("django", english.ROOT / package / "locale", ["zh_Hans"]))
    ids = english.message_ids()

    assert len(ids) > 400
    assert not [each for each in ids if chinese.gettext(each) == each], "See timers/messages.py."
    for each in (each for each in ids if "{}" in each):
        assert set(fields(each)) == {""}, each
        values = set(range(len(fields(each)))) - LEFT_OUT.get(each, set())
        assert set(fields(chinese.gettext(each))) == set(map(str, values)), each


def test_no_sentence_is_left_as_plain_text():
    assert english.plain_sentences() == []
    assert english.shadowed() == []
    assert not [path.name for path in english.files() if "raise ValidationError" in path.read_text("utf-8")]


@pytest.mark.parametrize(
    "text", ["Cancelled by hand.", "a answered 500.", "{0} {", dump_reason(_("Cancelled by hand.")), "\x1e[]"]
)
def test_what_others_wrote_is_never_taken_for_a_message(text):
    reported = _("The receiver reported a failure: {}").format(text)

    assert in_chinese(load_reason(dump_reason(text))) == text
    assert in_chinese(load_reason(dump_reason(reported))) == f"接收方回报了失败：{text}"


@pytest.mark.parametrize("host", ["a", "长" * 120, '"' * 600])
def test_a_long_reason_is_cut_as_its_english_is_and_stays_a_message(host):
    reason = _("Gave up after attempt {}. {}").format(3, sentences(*[answered(host, 502)] * 100))

    stored = dump_reason(reason)

    assert len(stored) <= REASON_COLUMN_LENGTH
    assert load_reason(stored) == reason[:REASON_LENGTH]
    assert in_chinese(load_reason(stored)).startswith(f"第 3 次尝试后放弃。{host[:100]}")


def test_a_secret_is_masked_in_every_language():
    def masked(secret):
        return cleaned(answered("hunter2", 500), lambda text: text.replace(secret, "***"))

    assert (masked("hunter2"), in_chinese(masked("hunter2"))) == ("*** answered 500.", "*** 返回了 500。")
    assert in_chinese(masked("hunter2 answered")) == "*** 500."


def test_reasons_that_are_alike_share_a_statement_and_a_success_stores_none(api, service):
    for number in range(120):
        api.set(f"t{number}", {"after": 0}, retry={"max_attempts": 1})
    with patch.object(sql, "insert", wraps=sql.insert) as insert:
        service.fire(Outcome(answered("a", 502), 502))
    api.set("good", {"after": 0})
    service.fire(Outcome("", 200))

    assert sum("Gave up after" in str(call) for call in insert.call_args_list) == 1
    assert Execution.objects.filter(state="succeeded", reason="").count() == 1


def test_a_reason_of_an_earlier_release_shows_as_it_was_stored(api, service, reader):
    api.set("t", {"after": 0}, retry={"max_attempts": 1})
    service.fire(Outcome(answered("a", 502), 502))
    with connection.cursor() as cursor:
        cursor.execute("UPDATE timers_history SET reason = 'a answered 301, and redirects are not followed.'")

    assert "a answered 301, and redirects are not followed." in words(reader.get("timers/execution/"))


@pytest.mark.parametrize(
    ("typed", "chinese"),
    [
        ({"schedule-after": "2 months"}, "月和年没有固定的长度。"),
        (
            {"kind": "cron", "schedule-cron": "0 9 * 13 *"},
            "“月”字段的取值是 1 到 12 或 JAN 到 DEC，不能是 '13'。",
        ),
        (
            {"kind": "cron", "schedule-cron": "0 15 10 ? * 6L"},
            "请把“方言”设为 quartz（每月最后一个周五，10:15） 或 seconds",
        ),
        (
            {"kind": "every", "schedule-every": "1h", "schedule-working_day": "3"},
            "“第几个工作日”需要一个日历",
        ),
        (
            {"kind": "every", "schedule-every": "1h", "schedule-end": "2020-01-01 8:00"},
            "2020-01-01 08:00:00 已过",
        ),
        ({"retry-max_attempts": "10001"}, "不能大于 10000。"),
        ({"retry-backoff": "soon"}, "'soon' 不是时长。"),
        ({"target-http-urls": "orders/cancel"}, "必须以 http:// 或 https:// 开头。"),
    ],
)
def test_a_form_refuses_in_chinese(api, reader, typed, chinese):
    page = reader.submit("timers/timer/add/", {"schedule-after": "1h", "target-http-urls": URL, **typed})

    assert chinese in words(page)


def test_warnings_and_filters_speak_chinese(api, reader):
    api.set("t", {"cron": "0 8 */3 * *"})
    warning = "“日”字段中的 */3 在 31 之后从头开始"

    assert warning in words(reader.get(timer_page("t")))
    assert warning in words(
        reader.get("timers/timer/preview/", kind="cron", **{"schedule-cron": "0 8 */3 * *"})
    )
    assert "请填写“州或地区”" in words(reader.submit("timers/calendar/add/", {"name": "c", "country": "GB"}))
    assert "不是时刻" in words(reader.get("timers/execution/", since="soon"))
    assert "未知的时区" in words(reader.submit("preferences/", {"zone": "Mars/Olympus"}))


def test_a_reason_is_chinese_in_the_console_and_english_in_the_api(api, service, reader):
    api.set("t", {"after": 0}, retry={"max_attempts": 1})
    error = answered("orders:8000", 502)
    service.fire(Outcome(error, 502, tried=(Tried("orders:8000", URL, None, error),)))
    execution = Execution.objects.get().pk

    assert "orders:8000 返回了 502。" in words(reader.get(""))
    for page in ("timers/execution/", timer_page("t"), f"timers/execution/{execution}/"):
        shown = words(reader.get(page))
        assert "第 1 次尝试后放弃。orders:8000 返回了 502。" in shown and "answered" not in shown
    api.client.defaults["HTTP_ACCEPT_LANGUAGE"] = "zh-CN"
    assert api.get(f"/executions/{execution}").json()["reason"].startswith("Gave up after attempt 1.")
    assert "Ensure this value" in api.patch("/timers/t", {"retry": {"max_attempts": 10001}}).text


def test_a_run_with_another_body_is_confirmed_in_chinese(api, reader):
    api.set("t", {"manual": True})

    page = reader.submit(f"{timer_page('t')}run/", {"body": "once"})

    assert [str(each).isascii() for each in page.context["messages"]] == [False]
