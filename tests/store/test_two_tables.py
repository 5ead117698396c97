"""An execution passes from the table of unfinished ones to the history, and back when it is sent again."""

import itertools

import pytest
from django.db import connection

from tests.executions import Execution
from tests.stepping import ERROR, URL
from timers.models import Attempt, OpenExecution, PastExecution, Timer
from timers.store.queries import attempts, executions, timers

NOW = {"after": 0}


def revisions(execution_id):
    return [attempt.revision for attempt in attempts.latest(*executions.load([execution_id]))][::-1]


def test_a_call_that_succeeds_at_once_leaves_one_row_and_rewrites_its_timer_once(api, service):
    api.set("order", NOW)
    statements = []

    with connection.execute_wrapper(lambda run, text, *rest: statements.append(text) or run(text, *rest)):
        (ticket,) = service.fire()

    assert [table.objects.count() for table in (OpenExecution, PastExecution, Attempt)] == [0, 1, 0]
    assert sum(text.startswith("UPDATE timers_timer") for text in statements) == 1
    assert Timer.objects.get().ended_at is not None
    (attempt,) = api.get(f"/executions/{ticket.id}/attempts").json()["results"]
    assert (attempt["number"], attempt["status_code"], attempt["worker"]) == (1, 200, "worker@test")


def test_one_that_is_sent_again_keeps_its_attempts_its_body_and_its_origin(api, service):
    api.set("report", {"manual": True})
    pk = api.post("/timers/report/run", {"json": {"day": 1}}).json()["id"]
    service.fire()
    first = api.get(f"/executions/{pk}").json()

    api.post(f"/executions/{pk}/retry")
    (again,) = service.fire()

    shown = api.get(f"/executions/{pk}").json()
    assert (again.origin, '"day":1' in again.extras) == ("run", True)
    assert [each["number"] for each in shown["attempts"]] == [1, 2]
    assert (shown["attempts"][0], shown["lateness_ms"]) == (first["attempts"][0], first["lateness_ms"])
    page = api.get(f"/executions/{pk}/attempts?limit=1").json()
    assert [*page["results"], *api.get(page["next"]).json()["results"]] == shown["attempts"]


def test_each_attempt_knows_the_revision_that_it_sent(api, clock, service):
    api.set("order", NOW)
    service.plan()
    (first,) = service.claim()
    api.patch("/timers/order", {"target": {"url": f"{URL}/second"}})
    service.record([first], ERROR)
    clock.advance("1m")
    service.claim()
    for path in ("third", "fourth"):
        api.patch("/timers/order", {"target": {"url": f"{URL}/{path}"}})
    clock.advance("1m")
    service.reap()

    service.fire()

    assert revisions(first.id) == [0, 1, 3]


@pytest.mark.parametrize("path", ["/executions", "/executions?timer=order", "/executions?host=orders"])
def test_a_list_has_it_once_whenever_it_ends(api, clock, service, path):
    for before in itertools.count():
        clock.advance("1m")
        api.set("order", NOW)
        service.plan()
        running, statements = service.claim(), itertools.count()
        pk = running[0].id

        def end_it(run, *args, before=before, running=running, statements=statements):
            if next(statements) == before:
                service.record([running.pop()])
            return run(*args)

        with connection.execute_wrapper(end_it):
            listed = [each["id"] for each in api.get(path).json()["results"]]

        assert listed.count(pk) == 1
        if running:
            break
    assert before > 2


def test_a_due_time_that_is_in_the_history_is_not_planned_again(api, clock, service):
    api.set("order", {"after": "5s"})
    (ticket,) = service.read_ahead()
    api.post(f"/executions/{ticket.id}/cancel")
    Timer.objects.update(phase="scheduled", next_due=ticket.due_at, plan_at=ticket.due_at, runs=0)
    clock.advance("5s")

    assert service.fire() == []
    assert [each.state for each in Execution.objects.all()] == ["cancelled"]


@pytest.mark.parametrize("window", [timers.WINDOW, 1], ids=["few", "a backlog"])
def test_a_one_shot_is_listed_as_active_until_its_call_has_ended(api, service, monkeypatch, window):
    monkeypatch.setattr(timers, "WINDOW", window)
    api.set("b-done", NOW)
    service.fire()
    for name, schedule in (("a-retrying", NOW), ("c-later", {"after": "1d"}), ("d-retrying", NOW)):
        api.set(name, schedule)
    service.fire(ERROR)

    def names(state):
        return [each["name"] for each in api.get(f"/timers?state={state}").json()["results"]]

    assert (names("active"), names("finished")) == (["a-retrying", "c-later", "d-retrying"], ["b-done"])
