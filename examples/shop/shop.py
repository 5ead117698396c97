"""A shop that cancels orders which are not paid in time.

POST /orders            place an order
POST /orders/ID/pay     pay for it
GET  /orders/ID         see it
POST /callbacks/unpaid  called by xtimer
"""

import json
import sqlite3
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from uuid import uuid4

from xtimer_client import Callback, Client, InvalidCallback, XtimerError, verify

Reply = tuple[int, dict[str, Any]]
LARGEST_BODY = 2**20


class Shop(HTTPServer):
    def __init__(self, timers: Client, signing_secret: str, time_to_pay: timedelta) -> None:
        super().__init__(("127.0.0.1", 0), Routes)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.timers = timers
        self.signing_secret = signing_secret
        self.time_to_pay = time_to_pay
        self.db = sqlite3.connect(":memory:", check_same_thread=False)
        self.db.executescript(
            "CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT);"
            "CREATE TABLE handled_callbacks (id TEXT PRIMARY KEY);"
        )

    def place(self) -> Reply:
        order = uuid4().hex[:8]
        # The timer comes first: without its order it does no harm, but an order without it stays for ever.
        self.timers.create(
            f"cancel-order-{order}",
            schedule={"after": self.time_to_pay},
            target={"url": f"{self.url}/callbacks/unpaid", "json": {"order": order}},
        )
        with self.db:
            self.db.execute("INSERT INTO orders VALUES (?, 'unpaid')", [order])
        return self.show(order)

    def pay(self, order: str) -> Reply:
        with self.db:
            if not self._settle(order, "paid"):
                return 409, {"error": "no such unpaid order"}
        try:
            self.timers.delete(f"cancel-order-{order}")
        except XtimerError as error:
            print(f"shop: the timer stays, and will find the order paid: {error}")
        return self.show(order)

    def show(self, order: str) -> Reply:
        row = self.db.execute("SELECT status FROM orders WHERE id = ?", [order]).fetchone()
        return (200, {"id": order, "status": row[0]}) if row else (404, {"error": "no such order"})

    def cancel_if_unpaid(self, callback: Callback) -> Reply:
        # One transaction holds the id and the work, so a crash keeps both or neither.
        with self.db:
            seen = self.db.execute("INSERT OR IGNORE INTO handled_callbacks VALUES (?)", [callback.id])
            if seen.rowcount == 0:
                return 200, {"result": "repeat ignored"}
            cancelled = self._settle(callback.json()["order"], "cancelled")
        return 200, {"result": "cancelled" if cancelled else "nothing to cancel"}

    def _settle(self, order: str, status: str) -> bool:
        """Paying and cancelling can race. Whichever comes first wins."""
        sql = "UPDATE orders SET status = ? WHERE id = ? AND status = 'unpaid'"
        return self.db.execute(sql, [status, order]).rowcount == 1


class Routes(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        self._send(*self.server.show(self.path.removeprefix("/orders/")))

    def do_POST(self) -> None:
        body = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), LARGEST_BODY))
        try:
            self._send(*self._route(body))
        except InvalidCallback as error:
            self._send(401, {"error": str(error)})
        except XtimerError as error:
            self._send(503, {"error": str(error)})

    def _route(self, body: bytes) -> Reply:
        match self.path.strip("/").split("/"):
            case ["orders"]:
                return self.server.place()
            case ["orders", order, "pay"]:
                return self.server.pay(order)
            case ["callbacks", "unpaid"]:
                return self.server.cancel_if_unpaid(verify(body, self.headers, self.server.signing_secret))
        return 404, {"error": "no such route"}

    def _send(self, status: int, reply: dict[str, Any]) -> None:
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The demo tells the story."""
