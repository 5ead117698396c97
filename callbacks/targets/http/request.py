"""The bytes that go out: the target's request, signed, and what a redirect makes of it."""

from dataclasses import dataclass
from urllib.parse import quote, urljoin

from callbacks import signing
from callbacks.targets.http import urls
from callbacks.targets.http.expectation import reads_body
from timers import timing
from timers.models.fields import to_json
from timers.targets import Call

IN_A_PART = urls.AS_TYPED.replace("%", "")


@dataclass(slots=True)
class Hop:
    url: str
    place: urls.Place
    method: str
    has_body: bool

    def redirected(self, status: int, location: str, first: urls.Place) -> "Hop":
        """With the method that curl would choose. Raises ValueError."""
        url = urljoin(self.url, location)
        if (place := urls.parse(url)).origin[:3] == first.origin[:3]:
            place = place.presenting(first.origin[3])
        if (status in (301, 302) and self.method == "POST") or (status == 303 and self.method != "HEAD"):
            return Hop(url, place, "GET", False)
        return Hop(url, place, self.method, self.has_body)


def encode(call: Call, hop: Hop, first: urls.Place, now: int) -> bytes:
    place, method, has_body = hop.place, hop.method, hop.has_body
    target, timestamp, body = call.target, now // 1000, b""
    headers = {"User-Agent": "xtimer", "Accept": "*/*"}
    if has_body and "json" in target:
        body, headers["Content-Type"] = to_json(target["json"]).encode(), "application/json"
    elif has_body and (body := target.get("body", "").encode()):
        headers["Content-Type"] = "text/plain; charset=utf-8"
    given, login = target["headers"], first.authorization
    if place is not first and place.origin != first.origin:
        # The body's type is no secret, and the body means nothing without it.
        given = {name: value for name, value in given.items() if body and name.lower() == "content-type"}
        login = place.authorization
    replaced = {name.lower() for name in given}
    if call.traceparent and "traceparent" not in replaced:
        headers["traceparent"] = call.traceparent
        if call.tracestate:
            headers["tracestate"] = call.tracestate
    # No answer is unpacked. The header may be an endpoint's, or older than the rule against it.
    if "accept-encoding" in replaced and reads_body(target.get("expect", {})):
        given = {name: value for name, value in given.items() if name.lower() != "accept-encoding"}
        given["Accept-Encoding"] = "identity"
    if given:
        headers = {name: value for name, value in headers.items() if name.lower() not in replaced} | given
    if login:
        headers["Authorization"] = login
    if call.part_count:
        headers["xtimer-part-index"] = str(call.part_index)
        headers["xtimer-part-count"] = str(call.part_count)
        headers["xtimer-part"] = quote(call.part or "", safe=IN_A_PART)
    # Names and values were checked for line breaks when the timer was saved.
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    length = f"Content-Length: {len(body)}\r\n" if body or method in ("POST", "PUT", "PATCH") else ""
    return (
        f"{method} {place.path} HTTP/1.1\r\nHost: {place.host_header}\r\n{lines}"
        f"webhook-id: {call.id}\r\n"
        f"webhook-timestamp: {timestamp}\r\n"
        f"webhook-signature: {signing.sign(call.signing_secrets, call.id, timestamp, body)}\r\n"
        f"xtimer-timer: {quote(call.timer, safe='')}\r\n"
        f"xtimer-scheduled-for: {timing.format_instant(call.scheduled_for)}\r\n"
        f"xtimer-attempt: {call.attempt}\r\n{length}\r\n"
    ).encode() + body
