from callbacks.worker.attempts import _call
from tests.console.support import press, timer_page, words
from tests.stepping import ERROR, OK, URL
from timers.targets import Outcome

MANUAL = {"manual": True}


def test_a_follow_up_is_set_in_the_form_and_then_cannot_be_deleted(operator, api, clock):
    api.set("alarm", MANUAL)
    api.set("job", MANUAL)
    form = f"{timer_page('job')}change/"

    assert "no timer named 'alarn'" in words(operator.submit(form, {"timer-on_failure": "alarn"}))
    assert "After a final failure, runalarm" in words(operator.submit(form, {"timer-on_failure": "alarm "}))

    question = press(operator, operator.get(timer_page("alarm")), "delete")
    refusal = words(press(operator, question, "confirmed"))
    assert "is the “After a final failure, run” of 'job'" in refusal
    assert "Deleted already" not in refusal

    operator.submit(form, {"timer-on_failure": ""})
    assert api.delete("/timers/alarm").status_code == 200


def test_a_timer_is_run_with_another_body(operator, api, service, clock):
    api.set("job", MANUAL, target={"url": URL, "body": "usual"})
    page = f"{timer_page('job')}run/"

    operator.submit(page, {"json": "{"})
    operator.submit(page, {"json": "1", "body": "both"})
    operator.submit(page, {"json": '{"day": 3}'})

    assert [_call(ticket, 0).target["json"] for ticket in service.fire()] == [{"day": 3}]


def test_a_timers_page_has_its_success_rate_and_durations(operator, api, service, clock):
    api.set("job", MANUAL, target={"url": URL, "complete_within": "1h"}, retry={"max_attempts": 1})
    assert "None has succeeded or failed yet." in words(operator.get(timer_page("job")))
    for outcome in (OK, ERROR, Outcome("", 202, wait_for_report=3_600_000)):
        api.post("/timers/job/run")
        [ticket] = service.fire(outcome)
    clock.advance("5m")
    api.post(f"/executions/{ticket.id}/complete", {"attempt": 1, "ok": True})

    shown = words(operator.get(timer_page("job")))

    assert "Success rate66% (2/3) Median duration1ms 95th percentile5m Longest duration5m" in shown
