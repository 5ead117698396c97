"""What an answer means for the attempt."""

from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from callbacks.targets.http import urls
from callbacks.targets.http.answer import Answer
from timers import timing
from timers.messages import Message as _
from timers.targets import MASK, Outcome, Target

# The job was accepted, or a gateway lost sight of it.
LEAVE_IT_OPEN = (202, 502, 504)


def retry_after(answer: Answer, now: int) -> int | None:
    header = answer.header(b"retry-after").decode(errors="replace")
    with suppress(ValueError, OverflowError):
        if header.isdecimal():
            return int(header) * 1000
        moment = parsedate_to_datetime(header)  # HTTP's dates are in GMT, also where they do not say so
        return max(0, timing.to_ms(moment.replace(tzinfo=moment.tzinfo or UTC)) - now)
    return None


def location(answer: Answer) -> str:
    """Where a redirect leads; empty for any other answer."""
    given = answer.header(b"location") if 300 <= answer.status < 400 else b""
    return quote(given, safe=urls.AS_TYPED)


def may_have_acted(answer: Answer) -> bool:
    return answer.was_resent or not answer.is_whole or answer.status in LEAVE_IT_OPEN


def _judge_2xx(answer: Answer, host: str, target: Target) -> Outcome:
    status, text = answer.status, answer.text()
    is_long_job = status == 202 and "complete_within" in target
    wait = round(target["complete_within"] * 1000) if is_long_job else None
    if answer.cut_off:
        said = _("{} answered {}, but its answer was cut off: {}.").format(host, status, answer.cut_off)
    elif answer.expectation and answer.expectation.unmet:
        said = _("{} answered {}, but {}.").format(host, status, answer.expectation.unmet)
    else:
        return Outcome("", status, text, wait_for_report=wait)
    # A long job has been accepted, and its report tells how it went. A retry would start it again.
    if answer.expectation or target.get("expect", {}).get("complete", not is_long_job):
        return Outcome(said, status, text)
    return Outcome("", status, text, wait_for_report=wait, note=said)


def judge(answer: Answer, host: str, target: Target, now: int, why_not_followed: str) -> Outcome:
    if 200 <= (status := answer.status) < 300:
        return _judge_2xx(answer, host, target)
    error = _("{} answered {}.").format(host, status)
    if where := urls.with_password(location(answer), MASK):
        error = _("{} answered {}, and {}. Location: {}").format(host, status, why_not_followed, where)
    return Outcome(error, status, answer.text(), retry_after(answer, now))
