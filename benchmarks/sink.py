"""The receiver's process: it reads each request whole, notes when it came, and parses it only afterwards.

/fast   answers at once          /count     how many calls it holds
/slow   answers after 100 ms     /take      those calls as JSON, and forgets them
/hang   answers on /release      /warm      answers at once, and is not noted
/fail   answers 503              /long      answers 202

Its arguments are its port and then, for more destinations, their port, a certificate or "", and addresses.
"""

import asyncio
import gc
import json
import re
import resource
import ssl
import sys
import time
from datetime import datetime
from typing import Any

import uvloop

SLOW_SECONDS = 0.1
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
ANSWERS = {b"/fail": UNAVAILABLE, b"/long": b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"}
LENGTH = re.compile(rb"\r\n[Cc]ontent-[Ll]ength: *(\d+)")
ID = re.compile(rb"\r\nwebhook-id: *([^\r]+)")
DUE = re.compile(rb"\r\nxtimer-scheduled-for: *([^\r]+)")

calls: list[tuple[float, bytes]] = []
hanging: list["Connection"] = []
released = False


def header(pattern: re.Pattern[bytes], head: bytes) -> str:
    return pattern.findall(head)[0].decode()


def control(path: bytes) -> Any:
    global released
    if path == b"/release":
        released = True
        while hanging:
            hanging.pop().answer()
    elif path == b"/take":
        taken = [(header(ID, h), datetime.fromisoformat(header(DUE, h)).timestamp(), at) for at, h in calls]
        calls.clear()
        released = False
        return taken
    return len(calls)


class Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport, self.unread = transport, b""

    def data_received(self, data: bytes) -> None:
        data = self.unread + data
        while (end := data.find(b"\r\n\r\n")) >= 0:
            length = LENGTH.search(data, 0, end)
            size = end + 4 + (int(length[1]) if length else 0)
            if len(data) < size:
                break
            self.serve(data[:end])
            data = data[size:]
        self.unread = data

    def serve(self, head: bytes) -> None:
        if head.startswith(b"GET "):
            body = json.dumps(control(head.split()[1])).encode()
            self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
            return
        path = head[5:10]
        if path != b"/warm":
            calls.append((time.time(), head))
        if path == b"/slow":
            asyncio.get_running_loop().call_later(SLOW_SECONDS, self.answer)
        elif path == b"/hang" and not released:
            hanging.append(self)
        else:
            self.transport.write(ANSWERS.get(path, OK))

    def answer(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(OK)


async def serve(port: str, shared_port: str = "", certificate: str = "", *addresses: str) -> None:
    loop, tls = asyncio.get_running_loop(), None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
    servers = [
        await loop.create_server(Connection, address, int(shared_port), backlog=4096, ssl=tls)
        for address in addresses
    ]
    # Last, because the process counts as ready once this one listens.
    servers.append(await loop.create_server(Connection, "127.0.0.1", int(port), backlog=4096))
    await servers[-1].serve_forever()


if __name__ == "__main__":
    gc.disable()  # a collection would be counted as the sender's lateness
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(serve(*sys.argv[1:]))
