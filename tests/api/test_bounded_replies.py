"""However much is stored, a list or a reply reads and holds only so much."""

import pytest

from tests.api.support import refusal, timer
from tests.api.test_lists import pages as pages_of
from tests.client.support import client_of
from tests.stepping import ERROR
from tests.store.test_queries import steps_taken
from timers.models import Attempt, OpenExecution
from timers.store.queries import pages

MIB = 1 << 20


@pytest.fixture
def short_searches(monkeypatch):
    monkeypatch.setattr(pages, "WINDOW", 20)
    monkeypatch.setattr(pages, "SEARCH_SECONDS", 0)


def put_many(api, prefix, count, **fields):
    api.post("/batch", {"put": [timer(name=f"{prefix}{n:03}", **fields) for n in range(count)]})


@pytest.mark.parametrize("query", ["source=file", "host=bank", "source=file&state=active"])
def test_a_filter_that_no_index_serves_gives_short_pages(api, short_searches, query):
    put_many(api, "a", 100)
    put_many(api, "z", 2, source="file", target={"url": "http://bank/"})
    among_few = steps_taken(lambda: api.get(f"/timers?{query}"))
    put_many(api, "b", 900)

    found = [[each["name"] for each in page] for page in pages_of(api, f"/timers?{query}")]

    assert found == [[]] * 50 + [["z000", "z001"]]
    assert steps_taken(lambda: api.get(f"/timers?{query}")) < 2 * among_few


def test_the_client_follows_empty_pages(api, service, short_searches):
    api.set("z", {"after": 0}, source="file", target={"url": "http://bank/"})
    put_many(api, "a", 50, schedule={"after": 1})
    service.fire_at("2027-01-01T00:00:01Z")

    assert api.get("/executions?host=bank").json()["results"] == []
    assert [each.timer for each in client_of(api).executions(host="bank")] == ["z"]
    assert [each.name for each in client_of(api).timers(source="file")] == ["z"]


def failed_often(api, service, count, url_length=10):
    api.set("often", {"after": 0})
    service.fire(ERROR)
    OpenExecution.objects.update(attempt_count=count)
    first = Attempt.objects.values().get()
    tried = [{"host": "a", "url": "u" * url_length, "status_code": 500, "error": ""}] * 100
    for number in range(2, count + 1):
        Attempt.objects.create(**{**first, "id": None, "number": number, "tried": tried})
    return first["execution_id"]


def numbers(attempts):
    return [attempt["number"] for attempt in attempts]


def test_an_execution_has_its_latest_attempts_and_a_list_has_all(api, service):
    id = failed_often(api, service, 250, url_length=200)

    latest = api.get(f"/executions/{id}").json()["attempts"]
    listed = list(pages_of(api, f"/executions/{id}/attempts?limit=50"))

    assert numbers(latest) == list(range(151, 251))
    assert list(map(numbers, listed)) == [list(range(n, n + 50)) for n in range(1, 251, 50)]
    assert listed[3] + listed[4] == latest
    assert [attempt.number for attempt in client_of(api).attempts(id)] == list(range(1, 251))
    assert refusal(api.get(f"/executions/{id}/attempts?cursor=b3JkZXI"))[0] == "cursor"


def test_large_attempts_are_bounded_by_bytes(api, service):
    id = failed_often(api, service, 40, url_length=2000)

    detail = api.get(f"/executions/{id}")
    listed = list(pages_of(api, f"/executions/{id}/attempts"))

    assert len(detail.content) < 4.5 * MIB
    assert numbers(detail.json()["attempts"]) == list(range(20, 41))
    assert max(map(len, listed)) <= 12
    assert [number for page in listed for number in numbers(page)] == list(range(1, 41))
