"""Connecting and reading are shared out, and what the worker lacks is never a receiver's fault."""

import asyncio
import errno
import json
import os
import resource
import socket
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest

from callbacks.shortage import is_shortage
from callbacks.targets.http import (
    HttpTarget,
    answer_memory,
    connection,
    idle_connections,
    loop_budget,
    resolver,
    sockets,
)
from callbacks.targets.http.answer import Answer
from callbacks.targets.http.connection import Connection
from callbacks.worker import attempts
from tests.guards.support import NOW, PrivateCa, call_to, raw_receiver, send, with_target
from timers.targets import Outcome, Shortage, TargetType

pytestmark = [pytest.mark.usefixtures("names", "patient"), pytest.mark.timeout(120)]

MIB = 1 << 20
OK = b"HTTP/1.1 200 OK\r\n"
JSON = b'{"code": 0, "list": "%s"}' % (b"x" * 100_000)
LONG = OK + b"Content-Length: %d\r\n\r\n" % len(JSON) + JSON
CODE = {"json": {"code": 0}}


@pytest.fixture
def patient(monkeypatch):
    """Nothing is given up or closed because the machine is slow."""
    monkeypatch.setattr(loop_budget, "LONGEST_WAIT_SECONDS", 100)
    monkeypatch.setattr(idle_connections, "KEEP_ALIVE_SECONDS", 100)


@pytest.fixture
def no_ticks(monkeypatch):
    """The budget is renewed only by `tick`, and a step never counts for more than one."""
    monkeypatch.setattr(loop_budget, "TICK_SECONDS", 100)
    monkeypatch.setattr(loop_budget, "time", SimpleNamespace(thread_time=lambda: 0))


async def rounds(count=10):
    for _ in range(count):
        await asyncio.sleep(0)


async def tick(kind):
    kind.client.pool._budget._renew()
    await rounds()


async def ticking_until_done(kind, call):
    while not call.done():
        await tick(kind)
    return call.result()


@pytest.fixture
def connects(monkeypatch):
    """The port of each connection that is begun."""
    ports, real = [], sockets.connect
    monkeypatch.setattr(sockets, "connect", lambda found: ports.append(found[0][4][1]) or real(found))
    return ports


@pytest.fixture
def tls(tmp_path, settings):
    ca = PrivateCa(tmp_path)
    settings.CALLBACK_CA_FILE = str(ca.path)
    return ca.server()


class Answering(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


async def serve(count, tls=None):
    loop = asyncio.get_running_loop()
    servers = [await loop.create_server(Answering, "127.0.0.1", 0, ssl=tls) for _ in range(count)]
    return [f"http{'s' if tls else ''}://127.0.0.1:{each.sockets[0].getsockname()[1]}" for each in servers]


@pytest.fixture
def hung():
    """Gives URLs whose handshakes get no answer."""
    with ExitStack() as stack:

        def listen():
            return stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

        yield lambda count: [f"https://127.0.0.1:{listen()}" for _ in range(count)]


def start(kind, urls, each=1, **fields):
    calls = [call_to(url, **{"timeout": 100, **fields}) for url in urls]
    return [asyncio.ensure_future(kind.send(call)) for call in calls for _ in range(each)]


def port_of(url):
    return int(url.rpartition(":")[2])


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def test_a_connection_that_becomes_free_serves_any_apps_waiting_call(no_ticks, connects):
    async def burst(kind):
        urls = await serve(1)
        calls = [call for n in range(40) for call in start(kind, urls, app=f"app-{n}")]
        done, _ = await asyncio.wait(calls, timeout=5)
        return len(done)

    assert with_target(burst) == 40
    assert len(connects) == loop_budget.STEPS_IN_A_TICK


def test_a_burst_to_many_https_destinations_shares_few_handshakes(tls, connects):
    async def burst(kind):
        return await asyncio.gather(*start(kind, await serve(100, tls), 50))

    assert Counter(outcome.status_code for outcome in with_target(burst)) == {200: 5000}
    assert len(connects) <= 400


@pytest.mark.parametrize(("scheme", "in_a_tick"), [("https", 1), ("http", 8)])
def test_a_tick_begins_few_connections(hung, connects, no_ticks, scheme, in_a_tick):
    async def burst(kind):
        start(kind, [url.replace("https", scheme) for url in hung(10)], 10)
        await rounds()
        first = len(connects)
        await tick(kind)
        return first, len(connects)

    assert with_target(burst) == (in_a_tick, 2 * in_a_tick)


def test_handshakes_with_a_distant_host_do_not_wait_for_each_other(hung, connects, monkeypatch):
    """The loop's clock moves only as this test says, and no handshake ends meanwhile."""
    monkeypatch.setattr(time, "thread_time", lambda: 0)

    class SteppedLoop(asyncio.SelectorEventLoop):
        milliseconds = 0

        def time(self):
            return self.milliseconds / 1000

    async def burst():
        kind, loop = HttpTarget(), asyncio.get_running_loop()
        await kind.open()
        start(kind, hung(1), 256)
        while len(connects) < 256:
            loop.milliseconds += 1
            await rounds()
        return loop.milliseconds

    with asyncio.Runner(loop_factory=SteppedLoop) as runner:
        assert runner.run(burst()) <= 256


@pytest.mark.parametrize(("app", "destinations"), [("other", 2), ("other", 200), ("shop", 2), ("shop", 20)])
def test_peers_that_hang_in_their_handshakes_do_not_keep_others_waiting(
    hung, connects, tls, app, destinations
):
    async def beside(kind):
        [healthy] = await serve(1, tls)
        start(kind, hung(destinations), 2000 // destinations)
        [bystander] = start(kind, [healthy], app=app)
        assert (await bystander).status_code == 200
        return connects.index(port_of(healthy))

    assert with_target(beside) <= 1 + (1 if app == "other" else destinations)


@pytest.mark.parametrize("host", ["127.0.0.1", "shop.test"])
def test_waiting_for_a_turn_is_reported_and_is_no_part_of_the_timeout(names, hung, receiver, no_ticks, host):
    names["shop.test"] = ["127.0.0.1"]

    async def behind(kind):
        *_, waiting = start(kind, hung(1)) + start(kind, [f"http://{host}:{receiver.port}"], timeout=2)
        await rounds()
        await asyncio.sleep(2.2)
        return await ticking_until_done(kind, waiting)

    outcome = with_target(behind)

    assert outcome.status_code == 200
    assert outcome.waited >= 2100


def test_a_call_that_gets_no_turn_is_given_back(hung, no_ticks, monkeypatch):
    monkeypatch.setattr(loop_budget, "LONGEST_WAIT_SECONDS", 0.05)

    async def behind(kind):
        await asyncio.wait_for(start(kind, hung(2))[1], 10)

    with pytest.raises(Shortage):
        with_target(behind)


@pytest.mark.parametrize(("app", "ticks"), [("shop", 0), ("other", 1)])
def test_a_waiting_call_takes_a_connection_that_has_become_free(tls, connects, no_ticks, app, ticks):
    async def two(kind):
        urls = await serve(1, tls)
        first, second = start(kind, urls) + start(kind, urls, app=app)
        await first
        for _ in range(ticks):
            await tick(kind)
        return (await asyncio.wait_for(second, 10)).status_code

    assert (with_target(two), len(connects)) == (200, 1)


def test_a_request_is_sent_again_on_a_new_connection_only():
    requests = []

    def answers_once(peer):
        requests.append("new")
        peer.sendall(OK + b"Content-Length: 0\r\n\r\n")
        if peer.recv(65536):
            requests.append("kept")

    async def after_two(kind):
        while len(kind.client.pool._idle._all) < 2:
            await asyncio.gather(*start(kind, [url], 2))
        requests.clear()
        return await kind.send(call_to(url))

    with raw_receiver(answers_once) as url:
        assert with_target(after_two).error == ""

    assert requests == ["kept", "new"]


def test_an_address_that_is_silent_does_not_hide_a_names_next_one(names, receiver):
    names["shop.test"], silent = ["127.0.0.2", "127.0.0.1"], ("127.0.0.2", receiver.port)

    with socket.create_server(silent, backlog=0), socket.create_connection(silent):  # which fills its queue
        assert send(f"http://shop.test:{receiver.port}", timeout=10).error == ""


def test_a_step_that_takes_long_is_paid_for_with_the_next_ticks(no_ticks, monkeypatch):
    spent, done = [0], []
    monkeypatch.setattr(loop_budget, "time", SimpleNamespace(thread_time=lambda: spent[0]))

    def costly():
        spent[0] += 3 * loop_budget.TICK_SECONDS
        done.append("costly")
        return 1

    async def beside(kind):
        seen, budget = [], kind.client.pool._budget
        for app, job in [("shop", costly)] * 2 + [("other", lambda: done.append("cheap") or 1)] * 3:
            budget.run(app, "lane", job)
        for _ in range(3):
            seen.append(len(done))
            await tick(kind)
        return seen

    assert with_target(beside) == [1, 1, 1]
    assert done == ["costly", "cheap", "cheap", "cheap", "costly"]


@pytest.fixture
def pieces(monkeypatch):
    """The size of each piece of an answer that is worked on."""
    sizes, feed = [], Answer.feed
    monkeypatch.setattr(Answer, "feed", lambda self, data: sizes.append(len(data)) or feed(self, data))
    return sizes


def endless(piece=bytes(MIB), pause=0):
    def answer(peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.sendall(OK + b"\r\n")
        while True:
            peer.sendall(piece)
            time.sleep(pause)

    return answer


@pytest.mark.parametrize("how", [{}, {"piece": b"x", "pause": 0.01}], ids=["flood", "drip"])
def test_an_endless_answer_is_neither_read_nor_held_beyond_its_turns(pieces, no_ticks, how):
    async def flooded(kind):
        start(kind, [url])
        queue = kind.client.pool._budget._queue
        await until(lambda: queue or len(pieces) > 100)
        assert queue
        *_, waiting = queue.pop()
        return waiting.__self__._transport.is_reading()

    with raw_receiver(endless(**how)) as url:
        assert not with_target(flooded)

    assert len(pieces) <= connection.PROMPT_READS + loop_budget.STEPS_IN_A_TICK
    assert max(pieces) <= connection.PIECE_BYTES


def test_endless_answers_let_another_apps_long_answer_through():
    async def beside(kind):
        floods = start(kind, [flood], 10)
        [outcome] = await asyncio.gather(*start(kind, [long], app="other", expect=CODE))
        return outcome.error, any(each.done() for each in floods)

    with raw_receiver(endless()) as flood, raw_receiver(lambda peer: peer.sendall(LONG)) as long:
        assert with_target(beside) == ("", False)


@pytest.mark.parametrize(("end", "error"), [(b"}", ""), (b"", "when the timeout passed")])
def test_waiting_to_read_a_long_answer_is_no_part_of_the_timeout(hung, no_ticks, end, error):
    may_end = threading.Event()

    def answer(peer):
        peer.sendall(LONG[:-1])
        may_end.wait(60)
        peer.sendall(end)
        peer.recv(1)

    async def behind(kind):
        call, _ = start(kind, [url], timeout=1.5, expect=CODE) + start(kind, hung(1))
        await asyncio.sleep(2)
        for number in range(200):
            await tick(kind)
            await asyncio.wait([call], timeout=0.05)
            if number == 2:
                may_end.set()
        return call.result()

    with raw_receiver(answer) as url:
        outcome = with_target(behind)

    assert error in outcome.error and bool(outcome.error) == bool(error)


def test_an_endless_answer_ends_although_it_always_waits(no_ticks, monkeypatch):
    monkeypatch.setattr(connection, "UNTIMED_TURNS", 20)

    async def slowly(kind):
        [call] = start(kind, [url], timeout=1)
        for _ in range(40):
            await asyncio.wait([call], timeout=0.2)
            await tick(kind)
        return call.result()

    with raw_receiver(endless()) as url:
        assert "when the timeout passed" in with_target(slowly).error


def test_an_app_whose_large_json_answers_never_end_leaves_memory_for_another(monkeypatch):
    monkeypatch.setattr(answer_memory, "TOTAL_BYTES", 6 * MIB)

    async def beside(kind):
        memory = kind.client.pool._memory._bytes
        start(kind, [stalling], 10, expect=CODE)
        await until(lambda: memory.held_by("shop") >= 3 * MIB)
        calls = start(kind, [url], 5, app="other", expect=CODE)
        outcomes = await asyncio.wait_for(asyncio.gather(*calls), 20)
        return {outcome.error for outcome in outcomes}, memory.used

    with (
        raw_receiver(lambda peer: (peer.sendall(LONG[:-1]), peer.recv(1))) as stalling,
        raw_receiver(lambda peer: peer.sendall(LONG)) as url,
    ):
        assert with_target(beside) == ({""}, 3 * MIB)


@pytest.fixture
def hanging_names(names, monkeypatch):
    """Names that begin with `hang` block their thread until the test ends. Gives those that were asked."""
    asked, release, stub = [], threading.Event(), socket.getaddrinfo

    def resolve(host, *args, **options):
        asked.append(host)
        if host.startswith("hang"):
            release.wait()
        return stub(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(resolver, "descriptor_limit", lambda: 20_000)
    monkeypatch.setattr(resolver, "KEPT_SECONDS", 0)
    yield asked
    release.set()


@pytest.mark.parametrize(
    ("count", "descriptors", "threads"), [(300, 20_000, 300), (1000, 20_000, 512), (300, 1000, 50)]
)
def test_names_that_hang_hold_up_no_other_app(
    names, hanging_names, receiver, monkeypatch, count, descriptors, threads
):
    names["theirs.test"] = ["127.0.0.1"]
    monkeypatch.setattr(resolver, "descriptor_limit", lambda: descriptors)

    async def beside(kind):
        calls = start(kind, [f"http://hang-{number}.test" for number in range(count)])
        await until(lambda: sum(call.done() for call in calls) + len(hanging_names) == count)
        assert len(hanging_names) == threads
        assert all(isinstance(call.exception(), Shortage) for call in calls if call.done())
        theirs = start(kind, [f"http://theirs.test:{receiver.port}"], app="other")
        return await asyncio.gather(*theirs, *start(kind, [receiver.url]))

    assert [outcome.status_code for outcome in with_target(beside)] == [200, 200]
    assert "127.0.0.1" not in hanging_names


def test_lookups_begin_in_turns_of_which_a_name_needs_one(hanging_names, no_ticks):
    async def burst(kind):
        start(kind, [f"http://hang-{number}.test" for number in range(16)], 5)
        await rounds()
        first = len(kind.client.pool._resolver._lookups)
        await tick(kind)
        return first, len(kind.client.pool._resolver._lookups), bool(kind.client.pool._budget._waiting)

    assert with_target(burst) == (8, 16, False)


@pytest.mark.parametrize(("seconds", "lookups"), [(100, 1), (0, 2)])
def test_a_good_lookup_is_kept_a_while(names, hanging_names, receiver, monkeypatch, seconds, lookups):
    names["shop.test"] = ["127.0.0.1"]
    monkeypatch.setattr(resolver, "KEPT_SECONDS", seconds)

    assert send(f"http://shop.test:{receiver.port}/?header=Connection:close", times=2).error == ""
    assert hanging_names.count("shop.test") == lookups


def test_an_idle_connection_is_closed_after_a_while(monkeypatch):
    monkeypatch.setattr(idle_connections, "KEEP_ALIVE_SECONDS", 0.05)
    is_closed = threading.Event()

    def answer(peer):
        peer.sendall(OK + b"Content-Length: 0\r\n\r\n")
        peer.recv(1)
        is_closed.set()

    async def one(kind):
        await kind.send(call_to(url))
        return await asyncio.to_thread(is_closed.wait, 10)

    with raw_receiver(answer) as url:
        assert with_target(one)


def test_a_lookup_that_outlasts_the_timeout_is_named(hanging_names):
    assert (
        send("http://hang.test", timeout=0.1).error
        == "The name of hang.test could not be resolved within 100ms."
    )


def test_idle_connections_stay_within_a_fifth_of_the_descriptors(monkeypatch, connects):
    monkeypatch.setattr(idle_connections, "descriptor_limit", lambda: 50)
    closed, close = [], Connection.close
    monkeypatch.setattr(Connection, "close", lambda *args: closed.append(1) or close(*args))

    async def one_by_one(kind):
        urls = await serve(30)
        for url in [*urls, *urls[-10:]]:
            await kind.send(call_to(url))
        return len(connects), len(closed)

    assert with_target(one_by_one) == (30, 20)


@contextmanager
def no_descriptor_left():
    limits, taken = resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 1, limits[1]))
    try:
        with suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in taken:
            os.close(descriptor)


@pytest.mark.parametrize("host", ["127.0.0.1", "unknown.test"])
def test_a_lack_of_descriptors_is_no_attempt(receiver, host):
    call = call_to(f"http://{host}:{receiver.port}")

    async def without(kind):
        with no_descriptor_left():
            await kind.send(call)

    with pytest.raises(Shortage):
        with_target(without)


def test_idle_connections_are_given_up_when_descriptors_run_out():
    async def short(kind):
        *earlier, last = map(call_to, await serve(5))
        for call in earlier:
            await kind.send(call)
        with no_descriptor_left():
            return await kind.send(last)

    assert with_target(short).status_code == 200


def failing_connects(monkeypatch, by_address):
    class Failing(socket.socket):
        def connect(self, address):
            if number := by_address.get(address[0]):
                raise OSError(number, os.strerror(number))
            super().connect(address)

    monkeypatch.setattr(sockets, "Socket", type("Socket", (sockets.Socket, Failing), {}))


@pytest.mark.parametrize("number", [errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM, errno.ENFILE])
def test_a_shortage_at_one_of_a_names_addresses_is_not_hidden_by_another(
    names, monkeypatch, receiver, number
):
    names["shop.test"] = ["127.0.0.2", "127.0.0.1"]
    failing_connects(monkeypatch, {"127.0.0.2": errno.ECONNREFUSED, "127.0.0.1": number})

    with pytest.raises(Shortage):
        send(f"http://shop.test:{receiver.port}")


def test_an_address_that_this_machine_can_never_reach_is_a_failed_attempt(monkeypatch, receiver):
    failing_connects(monkeypatch, {"127.0.0.1": errno.EADDRNOTAVAIL})
    monkeypatch.setattr(sockets, "_has_route", lambda *_: False)

    assert send(receiver.url).error.startswith("Could not connect")


def wrapped():
    try:
        raise OSError(errno.EMFILE, "Too many open files")
    except OSError as error:
        raise ValueError("a library's own error") from error


def attempt_on_a_thread(monkeypatch, work):
    plugin = type("Plugin", (TargetType,), {"send": lambda self, call: work()})()
    monkeypatch.setattr(attempts, "target_type", lambda name: plugin)
    monkeypatch.setattr(
        attempts, "_call", lambda ticket, now: SimpleNamespace(target=json.loads(ticket.target))
    )
    return asyncio.run(attempts.Attempts().make(SimpleNamespace(target='{"type": "plugin"}', lane="a"), NOW))


def test_a_plugins_shortage_is_no_attempt_but_its_other_errors_are(monkeypatch):
    assert attempt_on_a_thread(monkeypatch, wrapped) is None
    assert "FileNotFoundError" in attempt_on_a_thread(monkeypatch, lambda: os.stat("/no/such/file")).error


def test_errors_that_cause_each_other_are_no_shortage():
    first, second = ValueError(), ValueError()
    first.__cause__, second.__cause__ = second, first

    assert not is_shortage(first)


def test_a_lack_of_threads_is_no_attempt(monkeypatch):
    usual = threading.stack_size(1 << 60)  # no machine has room for this
    try:
        assert attempt_on_a_thread(monkeypatch, Outcome) is None
        with pytest.raises(Shortage):
            send("http://shop.test")
    finally:
        threading.stack_size(usual)
