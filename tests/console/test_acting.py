import pytest

from tests.console.support import controls, press, timer_page, words
from tests.stepping import ERROR
from timers.models import AuditEntry, Timer

ACT, REPLAY = "timers/timer/act/", "timers/execution/replay/"
EXECUTIONS = "timers/execution/"
ONCE = {"max_attempts": 1}


def ids(*names):
    return list(Timer.objects.filter(name__in=names).values_list("pk", flat=True))


def test_pausing_by_the_bulk_action_and_by_the_api_have_the_same_outcome(api, service, operator):
    by_console, by_api = ("console-1", "console-2"), "api"
    for name in (*by_console, by_api):
        api.set(name, {"every": "5s"})
    service.fire_at("2027-01-01T00:00:05Z", ERROR)

    def outcome(name):
        history = [
            {**each, "id": 0, "timer": 0, "next_attempt_at": 0} for each in api.executions(f"timer={name}")
        ]
        return {**api.get(f"/timers/{name}").json(), "name": 0}, history

    for action, instant, calls in (("pause", "00:00:31", 0), ("resume", "00:00:35", 6)):
        operator.post(ACT, {"action": action, "id": ids(*by_console)})
        api.post(f"/timers/{by_api}/{action}")
        assert len(service.fire_at(f"2027-01-01T{instant}Z")) == calls
        assert outcome(by_console[0]) == outcome(by_console[1]) == outcome(by_api)
    assert AuditEntry.objects.filter(actor="olga", action="timer.pause").count() == 2


def test_deleting_asks_first_and_spares_a_later_timer_of_the_same_name(api, operator):
    api.set("t", {"every": "1h"})
    page, selected = timer_page("t"), {"action": "delete", "id": ids("t")}

    question = operator.post(ACT, selected)
    assert api.get("/timers/t").status_code == 200
    operator.post(ACT, {**controls(question), "confirmed": ""})
    assert api.get("/timers/t").status_code == 404
    assert "This timer was deleted" in words(operator.get(page))

    api.set("t", {"every": "1h"})
    operator.post(ACT, {**selected, "confirmed": ""})
    assert api.get("/timers/t").status_code == 200


def test_a_replay_sends_what_it_counted_at_the_pace_asked(api, service, clock, operator):
    for number in range(3):
        api.set(f"refund-{number}", {"after": 0}, retry=ONCE)
    api.set("elsewhere", {"after": 0}, retry=ONCE, target={"url": "http://mail/"})
    api.set("later", {"after": "1m"}, retry=ONCE)
    failed = {ticket.id for ticket in service.fire(ERROR) if ticket.name.startswith("refund")}
    api.set("deleted", {"after": 0}, retry=ONCE)
    service.fire(ERROR)
    api.delete("/timers/deleted")
    counted = operator.get(f"{REPLAY}?host=Orders")
    assert "that match: 3" in words(counted)
    service.fire_at("2027-01-01T00:01:00Z", ERROR)

    operator.post(f"{REPLAY}?host=Orders", {**controls(counted), "per_second": "1"})

    sent = []
    for _ in range(4):
        sent.append([ticket.id for ticket in service.fire()])
        clock.advance("1s")
    assert sent == [[each] for each in sorted(failed)] + [[]]


@pytest.mark.parametrize(
    ("action", "states", "refusal"),
    [
        ("retry", ["pending", "pending"], "waits for Resume"),
        ("resolve", ["cancelled", "pending"], "only a failed one"),
        ("cancel", ["failed", "cancelled"], "already ended"),
    ],
)
def test_one_refusal_does_not_hold_up_the_other_executions(api, service, operator, action, states, refusal):
    api.set("failed", {"after": 0}, retry=ONCE)
    api.set("retrying", {"after": 0})
    both = [ticket.id for ticket in service.fire(ERROR)]
    api.post("/timers/retrying/pause")

    page = operator.post("timers/execution/act/", {"action": action, "id": both, "confirmed": ""})

    assert api.states() == states
    assert refusal in words(page)


def test_a_second_persons_retry_does_not_send_a_success_again(api, service, clock, operator):
    api.set("refund", {"after": 0}, retry=ONCE)
    (failed,) = service.fire(ERROR)
    page = operator.get(f"timers/execution/{failed.id}/")
    question = press(operator, page, "retry")
    clock.advance("1s")
    api.post(f"/executions/{failed.id}/retry")
    service.fire()

    for late in (press(operator, page, "retry"), press(operator, question, "confirmed")):
        assert "left alone" in words(late)
    assert service.fire() == []


def test_a_retry_warns_of_work_that_is_done(api, service, operator):
    api.set("paid", {"after": 0})
    service.fire()
    api.set("by-hand", {"after": 0}, retry=ONCE)
    (failed,) = service.fire(ERROR)
    question = press(operator, operator.get(EXECUTIONS), "retry", {"id": [e["id"] for e in api.executions()]})
    assert "may be done twice: 1." in words(question) and "shop / paid, 2027" in words(question)

    resolved = press(operator, operator.get(f"{EXECUTIONS}{failed.id}/"), "resolve")
    assert ">Resolved<" in resolved.text and ">Cancelled<" not in resolved.text

    again = press(operator, question, "confirmed")
    assert "may be done twice: 2." in words(again) and service.fire() == []
    press(operator, again, "confirmed")
    assert len(service.fire()) == 2


def test_all_executions_that_match_can_be_taken(api, service, operator):
    api.set("wide", {"after": 0}, retry=ONCE, parts=60)
    api.set("elsewhere", {"after": 0}, retry=ONCE, target={"url": "http://mail/"})
    service.fire(ERROR)

    question = press(operator, operator.get(EXECUTIONS, host="orders"), "resolve", {"all": "on"})

    assert "In all: 60." in words(question)
    assert "resolved: 60." in words(press(operator, question, "confirmed"))
    assert [each["timer"] for each in api.executions("state=failed")] == ["elsewhere"]


def test_a_backfill_runs_only_the_span_that_was_counted(api, service, operator):
    api.set("t", {"cron": "0 10 * * *"})
    path, span = timer_page("t") + "backfill/", {"start": "2026-12-01", "end": "2026-12-03"}

    counted = operator.post(path, span)
    assert "Due times in this span: 3." in words(counted)
    operator.post(path, {**span, "end": "2026-12-20", "confirmed": counted.context["span"]})
    assert service.fire() == []

    operator.post(path, {**span, "confirmed": counted.context["span"]})
    assert len(service.fire()) == 3
