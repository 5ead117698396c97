"""What an alert says."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.conf import settings

from monitoring.models import Notice
from timers import timing

WORST_FIRST = FAILURE, WARNING, SUCCESS = "failure", "warning", "success"
# Incidents of one look that are described. More would not be read.
MOST_DESCRIBED = 10
# Chat services read these as mentions, links or markup, each in its own way. Look-alikes mean nothing.
LOOK_ALIKES = str.maketrans("<>[]@`*&", "‹›［］＠ˋ∗＆")


class Message(NamedTuple):
    level: str  # as apprise names them
    title: str
    body: str
    # The app whose own addresses get it too.
    app_id: int | None = None

    def as_reminder(self) -> "Message":
        return self._replace(title=f"Still: {self.title}")

    def notice(self, app_id: int | None, now: int) -> Notice:
        return Notice(app_id=app_id, created_at=now, level=self.level, title=self.title, body=self.body)


def plain(text: str) -> str:
    """Users' text, made safe to put in a message."""
    return "".join(c if c.isprintable() else " " for c in text[:300]).translate(LOOK_ALIKES)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(milliseconds: int) -> str:
    return timing.format_duration(max(milliseconds // 1000, 1) * 1000)


def link(path: str = "") -> str:
    return f"{settings.PUBLIC_URL}/admin/{path}"


def fitted(message: Message, most_bytes: int) -> Message:
    """With its title in this many bytes. Later paragraphs shrink to their first lines before any is cut."""
    room = most_bytes - len(message.title.encode()) - 2
    if len(message.body.encode()) <= room:
        return message
    ending = f"\nShortened to fit. See {link()}"
    room -= len(ending.encode())
    if room < most_bytes // 4:
        room += len(message.title.encode()) - most_bytes // 2
        message = message._replace(title=_cut(message.title, most_bytes // 2))
    first, *others = message.body.split("\n\n")
    for whole in range(len(others), -1, -1):
        headings = "\n".join(paragraph.partition("\n")[0] for paragraph in others[whole:])
        body = "\n\n".join(filter(None, [first, *others[:whole], headings]))
        if len(body.encode()) <= room:
            break
    return message._replace(body=_cut(body, room) + ending)


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[: max(most_bytes, 0)].decode(errors="ignore")


def _joined(messages: Sequence[Message], others: int = 0) -> Message:
    if len(messages) == 1:
        return messages[0]
    worst = min(messages, key=lambda message: WORST_FIRST.index(message.level))
    paragraphs = [f"{message.title}\n{message.body}" for message in messages]
    if others:
        paragraphs.append(f"And {others:,} more: {link()}")
    title = f"{worst.title} (and {len(messages) + others - 1:,} more)"
    return Message(worst.level, title, "\n\n".join(paragraphs))


def combined(messages: Sequence[Message]) -> Message:
    """A network that fails takes many destinations with it, and that must not be as many messages."""
    described = sorted(messages, key=lambda message: WORST_FIRST.index(message.level))[:MOST_DESCRIBED]
    return _joined(described, len(messages) - len(described))


def merged(messages: Iterable[Message], most_bytes: int) -> tuple[Message, int]:
    """The first, with as many of the next as fit whole and in order; and their number."""
    taken: list[Message] = []
    for message in messages:
        title, body = _joined([*taken, message])[1:3]
        if taken and len(f"xtimer: {title}\r\n{body}".encode()) > most_bytes:
            break
        taken.append(message)
    return _joined(taken), len(taken)
