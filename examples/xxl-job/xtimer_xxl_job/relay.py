"""Stands where executors expect XXL-JOB's admin, and reports their jobs' results to xtimer.

It stores nothing. An executor keeps the results that were not taken, and sends them again every 30 seconds.
"""

import argparse
import hmac
import json
import logging
import os
import re
import signal
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from xtimer_xxl_job import FAILURE, FIRST_LOG_ID, SUCCESS, TOKEN_HEADER, log_id

log = logging.getLogger(__name__)

Execution = dict[str, Any]
Result = dict[str, Any]

MOST_BYTES = 64 * 2**20
LONGEST_MESSAGE = 1000
PATIENCE_SECONDS = 60
# What a handler threw comes after the frames of the exception that wraps it, where it would be cut off.
STACK_FRAME = re.compile(r"\r?\n\t(at |\.\.\. ).*")


class Refused(Exception):
    pass


class Relay:
    def __init__(self, xtimer: httpx.Client, token: str, admin: str | None) -> None:
        self.xtimer, self.token, self.admin = xtimer, token, admin
        # Jobs that were due together tend to end together, so the last listing is kept.
        self._listed: dict[int, Execution] = {}
        self._turn = threading.Lock()

    def take(self, action: str, message: Any) -> None:
        if action in ("registry", "registryRemove"):
            self._pass_on(action, message)
        elif action == "callback":
            # An executor that is kept waiting sends more, so work done side by side would pile up.
            if not self._turn.acquire(timeout=PATIENCE_SECONDS):
                raise Refused("Earlier results are still being reported.")
            try:
                self._report_all([result for result in message if result["logId"] >= FIRST_LOG_ID])
            finally:
                self._turn.release()
            if others := [result for result in message if result["logId"] < FIRST_LOG_ID]:
                self._pass_on(action, others)
        else:
            raise Refused(f"There is no such request: {action!r}.")

    def _report_all(self, results: list[Result]) -> None:
        known = self._listed
        if dues := {result["logDateTim"] for result in results if result["logId"] not in known}:
            self._listed = listed = {key: each for due in dues for key, each in self._list(due).items()}
            known = known | listed
        taken = sum(self._report(each, known[each["logId"]]) for each in results if each["logId"] in known)
        if dropped := len(results) - taken:
            log.warning("No attempt waits for %d results: they are repeats, late or another app's.", dropped)

    def _report(self, result: Result, execution: Execution) -> bool:
        if old := result.get("executeResult"):  # as XXL-JOB 2.2 sends it
            code, message = old["code"], old.get("msg")
        else:
            code, message = result["handleCode"], result.get("handleMsg")
        message = message or ("" if code == SUCCESS else f"code {code}")
        message = STACK_FRAME.sub("", message).strip()[:LONGEST_MESSAGE]
        report = {"attempt": execution["attempt_count"], "ok": code == SUCCESS, "message": message}
        answer = self.xtimer.post(f"/executions/{execution['id']}/complete", json=report)
        return answer.status_code not in (404, 409) and answer.raise_for_status().is_success

    def _list(self, due_ms: int) -> dict[int, Execution]:
        listed = {}
        for state in ("running", "waiting"):  # in this order, or one could slip between the two
            query = {"state": state, "since": due_ms / 1000, "until": due_ms / 1000, "limit": 1000}
            page = self.xtimer.get("/executions", params=query).raise_for_status().json()
            while True:
                listed |= {log_id(each["id"], each["attempt_count"]): each for each in page["results"]}
                if not page["next"]:
                    break
                page = self.xtimer.get(page["next"]).raise_for_status().json()
        return listed

    def _pass_on(self, action: str, message: Any) -> None:
        if self.admin:
            url = f"{self.admin.rstrip('/')}/api/{action}"
            answer = httpx.post(url, json=message, headers={TOKEN_HEADER: self.token}, trust_env=False)
            if answer.raise_for_status().json()["code"] != SUCCESS:
                raise Refused(f"XXL-JOB's admin answered: {answer.text[:LONGEST_MESSAGE]}")


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    relay: Relay


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_POST(self) -> None:
        answer: dict[str, Any] = {"code": SUCCESS}
        try:
            self.server.relay.take(self.path.rpartition("/api/")[2], self._read())
        except (Refused, httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            answer = {"code": FAILURE, "msg": f"{type(error).__name__}: {error}"}
            log.warning("Did not take %r from %s. %s", self.path, self.client_address[0], answer["msg"])
        body = json.dumps(answer).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # an executor waits 3 s, and then sends its results again later
            self.end_headers()
            self.wfile.write(body)

    def _read(self) -> Any:
        if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= MOST_BYTES:
            raise Refused(f"A request needs a Content-Length, of at most {MOST_BYTES >> 20} MiB.")
        body, token = self.rfile.read(length), self.server.relay.token
        if token and not hmac.compare_digest(self.headers.get(TOKEN_HEADER, "").encode(), token.encode()):
            raise Refused("The access token is wrong.")
        return json.loads(body)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="It reads XTIMER_URL, XTIMER_API_KEY and XXL_JOB_ACCESS_TOKEN."
    )
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--admin", help="XXL-JOB's admin, while it still runs jobs on these executors")
    options = parser.parse_args()
    token, key = os.environ.get("XXL_JOB_ACCESS_TOKEN"), os.environ.get("XTIMER_API_KEY")
    if token is None or not key:
        sys.exit("Set XTIMER_API_KEY and XXL_JOB_ACCESS_TOKEN, which is empty if the executors have none.")
    url = os.environ.get("XTIMER_URL", "http://localhost:8000").rstrip("/")
    # A container's first process would ignore it. What is cut off, its executor sends again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logging.basicConfig(format="%(asctime)s %(message)s")
    with Server((options.host, options.port), Handler) as server:
        xtimer = httpx.Client(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=30,
            trust_env=False,
        )
        server.relay = Relay(xtimer, token.strip(), options.admin)
        print(f"Taking results at http://{options.host}:{server.server_port}/", flush=True)
        server.serve_forever()
