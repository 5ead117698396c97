"""What the suite asks of each language's service, beside the manual's shop."""

import json
import os
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from shop import bill, cancel_order, edited, give, pay, place, set_reminder, timers
from xtimer_client import ApiError, Client, NotFound, Unreachable, XtimerError
from xtimer_client.handlers import GiveUp, current_call
from xtimer_client.testing import sign

AT = datetime(2030, 1, 2, 3, 4, 5, 678000, UTC)
timers.client.now()  # so that forked workers inherit an open connection


@timers.handler
async def echo(id: UUID, amount: Decimal, at: datetime, count: int, text: str):
    call = current_call()
    part = [call.part_index, call.part_count, call.part]
    seen = [id, amount, int(at.timestamp() * 1000), count, text, call.timer, call.attempt, *part]
    os.write(1, f"{call.id} {int(call.scheduled_for.timestamp())} {'|'.join(map(str, seen))}\n".encode())


@timers.handler
def fail(for_good: bool):
    raise GiveUp("没有用") if for_good else RuntimeError("password")


@timers.handler(complete_within="1m")
def export():
    def work(call):
        timers.client.heartbeat(call, message="half")
        timers.client.complete(call, message="exported")

    threading.Thread(target=work, args=[current_call()]).start()


def act(action, key="", at=""):
    match action:
        case "place":
            place(UUID(key))
        case "pay":
            return pay(UUID(key))
        case "remind":
            set_reminder(int(key), at)
        case "bill":
            bill(int(key), date(2130, 1, 2), at)
        case "give":
            give(UUID(key))
        case "edit":
            edited(int(key))
        case "echo":
            values = {"amount": Decimal("0.10"), "at": AT, "count": 2**53 + 1, "text": "订单"}
            timers.remote(at, "echo", parts=["东 +"]).key(key).after(0, id=UUID(int=1), **values)
        case "export":
            export.key(key).after(0)
        case "misfit":
            cancel_order.key(key).after(0, order_id="no UUID")
        case "sign":
            return json.dumps(sign(b"{}", key, timer="订单 +", attempt=2, scheduled_for=AT))
        case "get":
            Client(at, "key", deadline=3, retries=2).get(key)
        case "set":
            Client(at, "key", deadline=3, retries=2).set(key, schedule={"after": 1}, target={})
        case "delete":
            return Client(at, "key", deadline=3, retries=2).delete(key)
    return "done"


def ask(query):
    try:
        return act(**query)
    except Unreachable:
        return "unreachable"
    except NotFound:
        return "not_found"
    except ApiError as error:
        return f"refused {error.status}"
    except XtimerError:
        return "mistake"
