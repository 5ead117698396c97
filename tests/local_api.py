"""The API in the test's own process, through the handler that a web process uses."""

import json

from django.http import HttpResponse
from django.test import Client

from timers.store.accounts import apps
from timers.store.audit import Actor
from xtimer_project.wsgi import application

URL = "http://orders:8000/cancel"


def _handle(environ):
    response = HttpResponse()
    del response["Content-Type"]

    def start_response(status, headers):
        response.status_code = int(status.split()[0])
        for name, value in headers:
            response[name] = value

    response.content = b"".join(application(environ, start_response))
    response.wsgi_request = None  # which Django's client asks for
    return response


class ApiClient(Client):
    def __init__(self, **options):
        super().__init__(**options)
        self.handler = _handle


class LocalApi:
    def __init__(self, app_name):
        self.app, self.key, self.signing_secret = apps.create_app(app_name, "a test")
        self.actor = Actor(self.app, "a test")
        self.client = ApiClient(headers={"Authorization": f"Bearer {self.key}"})

    def request(self, method, path, body=None):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        path = path if "/api/v1/" in path else f"/api/v1{path}"
        return self.client.generic(method, path, data, "application/json")

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body=None):
        return self.request("POST", path, body)

    def put(self, path, body=None):
        return self.request("PUT", path, body)

    def patch(self, path, body=None):
        return self.request("PATCH", path, body)

    def delete(self, path):
        return self.request("DELETE", path)

    def set(self, name, schedule, **fields):
        response = self.put(f"/timers/{name}", {"schedule": schedule, "target": {"url": URL}, **fields})
        assert response.status_code in (200, 201), response.json()
        return response.json()

    def executions(self, query=""):
        """Oldest first."""
        page, found = {"next": f"/executions?limit=1000&{query}"}, []
        while page["next"]:
            page = self.get(page["next"]).json()
            found += page["results"]
        return found[::-1]

    def states(self, query=""):
        return [execution["state"] for execution in self.executions(query)]
