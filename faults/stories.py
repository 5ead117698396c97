"""Short lives of one timer each. A story talks to the API, and returns what the replies promised."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from random import Random
from typing import Any

from faults.client import Client
from faults.ledger import Promise, Reply

NOTICE_SECONDS = 1  # a change made this long before a due time wins over it
COMPLETE_WITHIN = 4
RETRY = {"backoff": "200ms", "max_backoff": "1s"}


def ms(seconds: float) -> int:
    return round(seconds * 1000)


def instant(due: int) -> str:
    return datetime.fromtimestamp(due / 1000, UTC).isoformat(timespec="milliseconds")


def between(dues: range, after: float, before: float = float("inf")) -> set[int]:
    return {due for due in dues if after < due / 1000 < before}


class Story:
    def __init__(self, name: str, client: Client, url: str, random: Random) -> None:
        self.name = name
        self.client = client
        self.url = url
        self.random = random
        self.promise = Promise(name)

    def soon(self, least: float = 0, most: float = 4) -> int:
        return ms(time.time() + self.random.uniform(least, most))

    def linger(self, most: float = 4) -> None:
        time.sleep(self.random.uniform(0, most))

    def ask(self, method: str, action: str = "", body: Any = None, also: tuple[int, ...] = ()) -> Reply:
        return self.client.ask(method, f"/timers/{self.name}{action}", body, also)

    def create_once(self, path: str = "/", **target: Any) -> int:
        due = self.soon()
        timer = {
            "schedule": {"at": instant(due)},
            "target": {"url": self.url + path, **target},
            "retry": RETRY,
        }
        reply = self.client.ask("POST", "/timers", {"name": self.name, **timer})
        self.promise.must, self.promise.owed_from = {due}, reply.answered
        return due

    def set_recurring(self, step: int) -> tuple[range, Reply]:
        """Some due times `step` ms apart. They are refused if an outage outlasts them all."""
        start = self.soon(1, 2)
        dues = range(start, start + 6001, step)
        schedule = {"every": step / 1000, "start": instant(start), "end": instant(dues[-1])}
        reply = self.ask("PUT", body={"schedule": schedule, "target": {"url": self.url}}, also=(400,))
        if reply.status == 400 and ms(reply.answered) < dues[-1]:
            self.client.ledger.surprises.append(reply)
        self.promise.must |= between(dues, reply.answered)
        self.promise.may |= between(dues, reply.sent)
        return dues, reply

    def release(self, dues: set[int]) -> None:
        self.promise.may |= dues & self.promise.must
        self.promise.must -= dues

    def forbid(self, dues: set[int]) -> None:
        self.promise.must -= dues
        self.promise.may -= dues

    def withdraw(self, reply: Reply) -> None:
        """Unfinished executions are cancelled: any of them if the change was late, all if it was in time."""
        self.release(set(self.promise.must))
        self.forbid({due for due in self.promise.may if due >= ms(reply.answered + NOTICE_SECONDS)})

    def delete(self) -> str:
        reply = self.ask("DELETE", also=(404,))
        if reply.status == 404 and not reply.repeated:
            self.client.ledger.surprises.append(reply)
        outcome = reply.body["outcome"] if reply.status == 200 else "unknown"
        if outcome != "already_fired":
            self.withdraw(reply)
        if outcome == "cancelled":
            self.promise.cancelled_at = reply.answered
        return outcome


def fails_twice(story: Story) -> None:
    story.create_once("/?fail=2")


def large_body(story: Story) -> None:
    body = story.random.randbytes(20_000).hex()
    story.create_once(body=body)
    story.promise.body = body.encode()


def long_job(story: Story) -> None:
    story.create_once(story.random.choice(["/job", "/job", "/silent-job"]), complete_within=COMPLETE_WITHIN)
    story.promise.complete_within = COMPLETE_WITHIN


def edited(story: Story) -> None:
    due = story.create_once(body="old")
    story.linger(2)
    reply = story.ask("PATCH", body={"target": {"url": story.url, "body": "new"}})
    if ms(reply.answered + NOTICE_SECONDS) <= due:
        story.promise.body = b"new"


def moved(story: Story) -> None:
    old = story.create_once()
    story.linger()
    due = story.soon()
    due += due == old
    reply = story.ask("PUT", body={"schedule": {"at": instant(due)}, "target": {"url": story.url}})
    story.withdraw(reply)
    story.promise.must, story.promise.owed_from = {due}, reply.answered


def deleted(story: Story) -> None:
    story.create_once(story.random.choice(["/", "/?delay=0.5", "/?fail=3"]))
    story.linger()
    story.delete()


def order(story: Story) -> None:
    story.create_once()
    if story.random.random() < 0.8:
        story.delete()


def deleted_as_it_fires(story: Story) -> None:
    due = story.create_once()
    time.sleep(max(0, due / 1000 - time.time() + story.random.uniform(-0.04, 0.02)))
    story.delete()


def held(story: Story) -> None:
    due = story.create_once()
    pause = story.ask("POST", "/pause")
    story.linger()
    resume = story.ask("POST", "/resume")
    story.promise.owed_from = resume.answered
    if ms(pause.answered + NOTICE_SECONDS) <= due:
        story.promise.held_until = resume.sent


def on_hold(story: Story) -> None:
    """Through an endpoint of its own, so that the hold covers no other story's calls."""
    ask, hold = story.client.ask, f"/holds/{story.name}"
    ask("PUT", f"/endpoints/{story.name}", {"url": story.url})
    due = story.soon()
    ask(
        "PUT", f"/timers/{story.name}", {"schedule": {"at": instant(due)}, "target": {"endpoint": story.name}}
    )
    rate = story.random.choice([None, 5])
    begun = ask("PUT", hold, {"host": f"endpoint:{story.name}", "release_per_second": rate})
    story.linger(6)
    ended = ask("DELETE", hold, also=(204,))
    story.promise.must, story.promise.owed_from = {due}, ended.answered
    if ms(begun.answered + NOTICE_SECONDS) <= due:
        story.promise.held_until = ended.sent


def with_a_deadline(story: Story) -> None:
    """Its receiver takes a second, so it is certain whether it will make it."""
    story.promise.misses_its_deadline = story.random.random() < 0.5
    due = story.soon()
    timer = {
        "schedule": {"at": instant(due)},
        "target": {"url": f"{story.url}/?delay=1"},
        "succeed_within": "500ms" if story.promise.misses_its_deadline else "1h",
    }
    story.promise.must, story.promise.owed_from = {due}, story.ask("PUT", body=timer).answered


def recurring_deleted(story: Story) -> None:
    if story.set_recurring(1000)[1].status != 400:
        story.linger(6)
        story.delete()


def recurring_paused(story: Story) -> None:
    dues, created = story.set_recurring(1000)
    if created.status == 400:
        return
    story.linger(3)
    pause = story.ask("POST", "/pause")
    story.linger(3)
    resume = story.ask("POST", "/resume")
    story.release(between(dues, pause.sent - 0.001, resume.answered + 0.001))
    story.forbid(between(dues, pause.answered + NOTICE_SECONDS, resume.sent))
    story.promise.owed_from = resume.answered


def recurring_rescheduled(story: Story) -> None:
    old, _ = story.set_recurring(1000)
    story.linger()
    new, reply = story.set_recurring(1500)
    story.release(between(old, reply.sent - 0.001) - between(new, reply.answered))
    if reply.status != 400:
        story.forbid(between(old, reply.answered + NOTICE_SECONDS) - set(new))


STORIES: list[Callable[[Story], None]] = [
    fails_twice,
    large_body,
    long_job,
    edited,
    moved,
    deleted,
    deleted_as_it_fires,
    held,
    on_hold,
    with_a_deadline,
    recurring_deleted,
    recurring_paused,
    recurring_rescheduled,
]
