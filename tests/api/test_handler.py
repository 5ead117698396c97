"""A web process takes a shorter way to the API's views than Django's test client does."""

import json

import pytest
from django.test import Client

from tests.api.support import timer
from tests.local_api import ApiClient
from timers.store.editing import shared_commits, timers


def both_replies(api, method, path, body=None):
    options = {"headers": {"Authorization": f"Bearer {api.key}"}, "raise_request_exception": False}
    sent = (method, f"/api/v1{path}", json.dumps(body) if body else "", "application/json")
    return ApiClient(**options).generic(*sent), Client(**options).generic(*sent)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/timers?limit=1", None),
        ("GET", "/timers/a%20b/", None),
        ("PUT", "/timers/b", timer()),
        ("POST", "/timers", {"shedule": {}}),
        ("DELETE", "/timers/none", None),
        ("DELETE", "/timers/b", {"dry_run": True}),
        ("DELETE", "/time", None),
        ("GET", "/no/such/route", None),
        ("GET", "/", None),
    ],
)
def test_it_gives_the_same_status_headers_and_body(api, clock, method, path, body):
    api.set("a b", {"after": "15m"})
    api.set("b", {"after": "15m"})

    short, usual = both_replies(api, method, path, body)

    assert (short.status_code, short.json()) == (usual.status_code, json.loads(usual.content))
    assert dict(short.items()) == dict(usual.items())


def test_a_fault_in_a_view_is_answered_alike(api, monkeypatch):
    monkeypatch.setattr(timers, "delete", lambda *_: 1 / 0)

    short, usual = both_replies(api, "DELETE", "/timers/a")

    assert (short.status_code, short.json()) == (500, usual.json())


def test_a_create_in_these_tests_takes_the_way_of_a_shared_commit(api, monkeypatch):
    monkeypatch.setattr(shared_commits._writes, "_alone", None)

    assert api.post("/timers", timer()).status_code == 201
