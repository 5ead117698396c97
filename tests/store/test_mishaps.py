"""A clock that steps, results that the database refuses, calls that kill their worker, broken schedules."""

import random
from types import SimpleNamespace

import pytest
from django.db import DataError, OperationalError
from django.db.models import Min

from callbacks.worker import recorder as recorder_module
from callbacks.worker.recorder import Recorder
from callbacks.worker.refusals import NOT_STORED
from callbacks.worker.safety_net import SafetyNet
from tests.executions import Execution
from tests.stepping import ERROR, URL, LocalApi
from timers.models import Timer
from timers.store import heartbeats, sql
from timers.store.clock import LocalClock
from timers.store.firing.results import Result
from timers.targets import Outcome

NOW = {"after": 0}
WORKER = "worker@test"


class TestASteppingClock:
    def test_forward_it_ends_no_claim_before_its_worker_could_renew_it(
        self, api, clock, service, monkeypatch
    ):
        def after(duration):
            for _ in range(duration):
                seconds.now += 1
                clock.advance("1s")
                net.tick()  # before it has heard of the step
                local.sync(net.note_step)
                net.note_write()
                net.tick()
            return api.states()

        seconds = SimpleNamespace(now=0, monotonic=lambda: seconds.now)
        for module in ("callbacks.worker.safety_net", "timers.store.clock"):
            monkeypatch.setattr(f"{module}.time", seconds)
        local = LocalClock()
        net = SafetyNet(local, lambda overdue: None, lambda reaped: None)
        after(10)
        api.set("order", NOW)
        assert service.plan() and service.claim()

        clock.advance("30s")

        assert [after(8), after(2)] == [["running"], ["pending"]]

    def test_back_it_does_not_stop_a_throttle(self, api, clock, service):
        api.put("/throttles/sms", {"per_second": 1})
        api.set("texts", NOW, throttle="sms", parts=10)
        service.plan()
        clock.advance("60s")
        assert len(service.fire()) == 1

        clock.now -= 30_000

        started = []
        for _ in range(6):
            started.append(len(service.fire()))
            clock.advance("500ms")
        assert started == [1, 0] * 3


def test_a_live_worker_keeps_its_claims_until_it_could_have_renewed_them(api, clock, service):
    def state_if(renewed_at):
        heartbeats.heartbeat(WORKER, clock.now, renewed_at=renewed_at)
        service.reap()
        return api.states()

    api.set("order", NOW)
    assert service.plan() and service.claim()
    claimed_at = clock.now
    clock.advance("60s")

    assert [state_if(claimed_at), state_if(clock.now)] == [["running"], ["pending"]]


class TestResultsThatTheDatabaseRefuses:
    @pytest.fixture
    def record(self, api, clock, service, monkeypatch):
        """Records nine results while writing an attempt raises `error` if `refuses` says so."""

        def run(refuses, error=None):
            def insert(table, columns, rows, **options):
                if table == "timers_history" and any(map(refuses, rows)):
                    raise error or DataError(1366, "Incorrect string value")
                real_insert(table, columns, rows, **options)

            monkeypatch.setattr(sql, "insert", insert)
            recorder.progress.passed()  # a probe that fails would close the test's connection
            recorder.tick()
            return api.states()

        real_insert = sql.insert
        monkeypatch.setattr(recorder_module, "LONGEST_REST_SECONDS", 0)
        recorder = Recorder(WORKER, SimpleNamespace(now=lambda: clock.now), lambda _: None)
        api.set("many", NOW, parts=9)
        service.plan()
        for ticket in service.claim():
            recorder.claimed(ticket)
            recorder.add(Result(ticket, Outcome("", 200, f"part {ticket.part_index}"), clock.now, 1))
        return run

    def responses(self, api):
        return [api.get(f"/executions/{e['id']}").json()["attempts"][0]["response"] for e in api.executions()]

    def test_one_whose_text_is_refused_is_written_without_it(self, api, record):
        assert record(lambda row: "part 4" in row) == ["succeeded"] * 9
        assert self.responses(api)[3:6] == ["part 3", NOT_STORED, "part 5"]

    def test_one_that_is_refused_whole_holds_up_no_other_and_is_kept(self, api, record):
        refused = api.executions()[4]["id"]

        assert record(lambda row: refused in row) == ["succeeded"] * 4 + ["running"] + ["succeeded"] * 4
        assert record(lambda row: False) == ["succeeded"] * 9
        assert self.responses(api)[4] == "part 4"

    @pytest.mark.parametrize("error", [OperationalError(1114, "The table is full"), DataError(1644, "No")])
    def test_none_loses_its_text_while_the_database_takes_nothing(self, api, record, error):
        with pytest.raises(type(error)):
            record(lambda row: NOT_STORED not in row, error)

        assert record(lambda row: False) == ["succeeded"] * 9
        assert NOT_STORED not in self.responses(api)


class TestACallThatKillsItsWorker:
    def crash(self, clock, service):
        clock.advance("10m")
        assert service.claim()
        clock.advance("9s")
        service.reap()

    def test_it_fails_after_eight_tries_and_says_why(self, api, clock, service):
        api.set("poison", NOW)
        service.plan()

        for _ in range(8):
            self.crash(clock, service)

        [execution] = api.executions()
        assert (execution["state"], execution["attempt_count"]) == ("failed", 8)
        assert "its worker died in 8 attempts in a row" in execution["reason"]

    def test_an_attempt_that_ends_starts_the_count_again(self, api, clock, service):
        api.set("unlucky", NOW)
        service.plan()

        for _ in range(2):
            for _ in range(7):
                self.crash(clock, service)
            clock.advance("10m")
            assert service.fire(ERROR)

        assert api.states() == ["pending"]

    def test_calls_that_only_ran_beside_it_part_from_it_and_succeed(self, api, clock, service):
        random.seed(1)
        other = LocalApi("billing")
        api.set("poison", NOW)
        other.set("innocent", NOW, parts=30)
        service.plan()

        while Execution.objects.filter(finished_at=None):
            claimed = service.claim()
            if not any(ticket.name == "poison" for ticket in claimed):
                service.record(claimed)
            service.reap()
            clock.now = Execution.objects.aggregate(next=Min("wake_at", default=0))["next"]

        assert (api.states(), other.states()) == (["failed"], ["succeeded"] * 30)


@pytest.mark.parametrize(
    "stored", [{"cron": "nonsense", "timezone": "UTC"}, {"cron": "0 9 * * *", "timezone": "Gone/Zone"}]
)
class TestATimerThatCannotBePlanned:
    @pytest.fixture(autouse=True)
    def broken(self, api, clock, service, stored):
        api.set("broken", {"every": 60})
        Timer.objects.update(schedule=stored)
        clock.advance("60s")
        assert not service.fire() and Timer.objects.get().plan_error

    @pytest.mark.parametrize("method", ["PUT", "PATCH"])
    def test_setting_its_schedule_mends_it(self, api, clock, service, method):
        timer = {"schedule": {"every": 5}, "target": {"url": URL}}

        assert api.request(method, "/timers/broken", timer).status_code == 200

        clock.advance("5s")
        assert service.fire() and not Timer.objects.get().plan_error

    def test_it_takes_other_requests_and_stays_reported(self, api, clock, service):
        span = {"start": "2026-12-01T00:00:00Z", "end": "2026-12-02T00:00:00Z"}
        answers = [
            api.get("/timers/broken"),
            api.patch("/timers/broken", {"labels": {"a": "b"}}),
            api.post("/timers/broken/pause"),
            api.post("/timers/broken/resume"),
            api.post("/timers/broken/run"),
            api.post("/timers/broken/backfill", span),
        ]

        assert [answer.status_code for answer in answers] == [200, 200, 200, 200, 201, 400]
        assert Timer.objects.get().plan_error
        assert api.delete("/timers/broken").status_code == 200
