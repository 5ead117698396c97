"""Target types that misbehave in the ways that a plugin can."""

import asyncio
import sys
import threading
import time

from timers.definition.fields import Strict, Text
from timers.targets import Outcome, TargetType


class Fields(Strict):
    does = Text()
    token = Text(default="")


class Faulty(TargetType):
    fields = Fields
    secret_fields = ("token",)
    time_limit = 3

    def destination(self, target):
        return target["does"]

    def send(self, call):
        match call.target["does"]:
            case "raise":
                raise RuntimeError(f"{call.target['token']} was refused")
            case "exit":
                sys.exit(3)
            case "block":
                threading.Event().wait()
            case "nonsense":
                return "done"
            case "unstorable":
                return Outcome("\ud800\0" * 1000, 10**9, "x" * 10**5, 10**30)
        time.sleep(0.5)
        return Outcome()


class ExitsOnTheLoop(Faulty):
    shares_event_loop = True

    async def send(self, call):
        match call.target["does"]:
            case "cancel":
                raise asyncio.CancelledError
            case "interrupt":
                raise KeyboardInterrupt
        sys.exit(4)
