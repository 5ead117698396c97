"""Moving an app while it runs. Killed at any point, it can be run again."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from timers import process
from timers.errors import Conflict
from timers.models import ELSEWHERE, App, Home, Stay
from timers.store import availability, clock, databases, heartbeats, leases, ownership, sql
from timers.store.accounts import directory
from timers.store.databases import DEFAULT
from timers.store.housekeeping import time_data
from timers.store.moving import app_rows, handover, strides, tables
from timers.store.moving.handover import Move

Say = Callable[[str], None]

CALLS_END_SECONDS = 15
SAY_EVERY_SECONDS = 2
# A timer's `ended_at` is at most this much older than its commit, unless a request wrote it.
ENDED_BEFORE_COMMIT = 10_000
# Ended timers are copied in rounds until one takes no longer than this, which leaves few for the pause.
SHORT_ROUND, MOST_ROUNDS = 10_000, 5
# For the requests that found their key in the source just before the handover.
LAST_READS_SECONDS = 1
# With more, the target could take for the future what the source has fired.
CLOCKS_APART = 1000


class Progress:
    """Says what it begins, and then how far it is."""

    def __init__(self, say: Say, text: str) -> None:
        self._say, self._rows, self._said_at = say, 0, time.monotonic()
        say(text)

    def __call__(self, rows: int) -> None:
        self._rows += rows
        if time.monotonic() - self._said_at > SAY_EVERY_SECONDS:
            self._said_at = time.monotonic()
            self._say(f"  {self._rows:,} rows so far")

    def gently(self, steps: Iterable[int]) -> None:
        """It rests as long as it works, which leaves the databases to the apps."""
        began = time.monotonic()
        for rows in steps:
            self(rows)
            time.sleep(time.monotonic() - began)
            began = time.monotonic()


@contextmanager
def _alone(app_id: int, source: str) -> Iterator[None]:
    lease, holder, stop = handover.lease_of(app_id), heartbeats.new_name("move"), threading.Event()

    def hold() -> bool:
        return leases.hold(lease, holder, clock.now())

    def renew() -> float:
        hold()
        return 1

    with databases.use(source):
        deadline = time.monotonic() + leases.LEASE / 1000 + 1  # one that was killed still holds it
        while not hold():
            if time.monotonic() > deadline:
                raise Conflict("Another command is moving this app.")
            time.sleep(0.2)
        renewing = process.start("Renewing the move's lease", renew, stop)
    try:
        yield
    finally:
        stop.set()
        renewing.join(1)
        with suppress(*sql.DatabaseAway), databases.use(source):
            leases.release(lease, holder)


def _owner(app: App) -> tuple[str, Home]:
    for name, home in directory.trail(app.pk).items():
        if home and home.state == Stay.READY:
            handover.activate(handover.arrival_of(home, name))
    name, home = directory.trail(app.pk).popitem()
    if not home or home.state in ELSEWHERE:
        raise directory.no_owner(app)
    return name, home


def _roles_alive() -> set[str]:
    alive = list(heartbeats.alive(clock.now()))
    for node in alive:
        if node.databases != heartbeats.DATABASES:
            raise Conflict(
                f"{node.name} was started with other XTIMER_DATABASES: restart it with these first."
            )
    return {node.role for node in alive} & {"dispatcher", "worker"}


def check(source: str, target: str) -> None:
    """Refuses a move after which the app's requests, or its calls, would have nobody to serve them."""
    with databases.use(target):
        # A process of any database may still count through the ids that a new one is about to use.
        asked = (DEFAULT, source, target) if ownership.own_apps().exists() else databases.NAMES
    roles = {}
    for name in dict.fromkeys(asked):
        with databases.use(name):
            roles[name] = _roles_alive()
    for role in sorted(roles[source] - roles[target]):
        raise Conflict(f"No {role} serves the database '{target}': start one first.")
    _compare_clocks(source, target)


def _compare_clocks(source: str, target: str) -> None:
    times = []
    for name in (source, target, source):
        with databases.use(name):
            times.append(clock.now())
    if (apart := max(times[0] - times[1], times[1] - times[2])) > CLOCKS_APART:
        raise Conflict(
            f"The clocks of '{source}' and '{target}' are {apart / 1000:.0f} s apart: set them first."
        )


def _prepare(move: Move, say: Say) -> None:
    with move.in_source():
        handover.begin_leaving(move)
    with move.in_target():
        if not ownership.own_apps().exists():
            strides.start_above_the_others()
        handover.expect(move)
    with move.in_target(Stay.ARRIVING):
        Progress(say, f"Making room in '{move.target}'.").gently(app_rows.delete_all(move.app_id))
    app_rows.copy_app(move)
    with move.in_target():
        directory.mirror_brokers()


def _copy_ended_timers(move: Move, say: Say) -> int:
    """Returns the time from which they have yet to be copied."""
    progress, since = Progress(say, "Copying the timers that have ended."), 0
    for _ in range(MOST_ROUNDS):
        with move.in_source():
            began = clock.now()
            handover.wait_for_writes(move)
            progress.gently(app_rows.copy_ended_timers(move, since))
            since = began - ENDED_BEFORE_COMMIT
            if clock.now() - began <= SHORT_ROUND:
                break
    return since


def _let_calls_end(move: Move, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while calls := handover.calls_under_way(move.app_id):
        if time.monotonic() > deadline:
            raise Conflict(
                f"After {seconds:g} s, calls were still under way ({calls}), so the app goes on in "
                f"'{move.source}'. Run this again, with a longer --wait if they take that long."
            )
        time.sleep(0.05)


def _hand_over(move: Move, wait: float, say: Say) -> None:
    try:
        _prepare(move, say)
        since = _copy_ended_timers(move, say)
        with move.in_source():
            began = time.monotonic()
            handover.stop_calls(move)
            say("Its calls are paused. Waiting for those under way.")
            _let_calls_end(move, wait)
            handover.pause(move)
            progress = Progress(say, "Its writes are paused. Copying the live rows.")
            copied_at = app_rows.copy_live(move, since, progress)
            say("Handing it over.")
            handover.hand_over(move, copied_at)
    except BaseException:
        # If this fails too, a dispatcher does it.
        with suppress(*sql.DatabaseAway), move.in_source():
            sql.disconnect()
            handover.take_back(move.app_id, move.token)
        raise
    say(f"It belongs to '{move.target}'.")
    handover.activate(move)
    say(f"It runs again, after a pause of {time.monotonic() - began:.1f} s.")


def _let_history_follow(move: Move, say: Say) -> None:
    with move.in_target():
        move.hold(Stay.FILLING)
        copied_at = Home.objects.get(pk=move.app_id).copied_at
        time_data.adopt_for_arrivals()
    with move.in_source():
        handover.confirm_gone(move, copied_at)
    with databases.use(DEFAULT):
        listed = Home.objects.filter(pk=move.app_id, state__in=ELSEWHERE)
        listed.update(other=move.target, copied_at=copied_at)
    with move.in_target():
        directory.mirror_brokers()
    time.sleep(LAST_READS_SECONDS)
    with move.in_source(Stay.GONE):
        Progress(say, f"Deleting the live rows in '{move.source}'.").gently(app_rows.delete_live(move.app_id))
    Progress(say, "Copying the history.").gently(app_rows.copy_history(move, copied_at))
    with move.in_source(Stay.GONE):
        Progress(say, f"Deleting the history in '{move.source}'.").gently(app_rows.delete_all(move.app_id))
    with move.in_target():
        handover.finish(move)


def _has_copy(app_id: int) -> bool:
    """An app's secrets are deleted last."""
    for home in Home.objects.filter(pk=app_id, state__in=ELSEWHERE):
        return home.state != Stay.GONE or App.objects.filter(pk=app_id).exclude(signing_secrets="").exists()
    return False


def _delete_copies(app_id: int, owner: str, say: Say) -> None:
    """Those of moves that were given up, and those that a restore brought back."""
    for name in [name for name, has in availability.ask_each(lambda: _has_copy(app_id)).given.items() if has]:
        move = Move(app_id, owner, name, secrets.token_hex(8))
        with move.in_target():
            handover.expect(move)
        with move.in_target(Stay.ARRIVING):
            Progress(say, f"Deleting a copy in '{name}'.").gently(app_rows.delete_all(app_id))
            handover.expect(move, Stay.GONE)


def move(app: App, target: str, say: Say, wait: float = CALLS_END_SECONDS) -> None:
    """`app` is its entry in the directory. A move to where it is finishes, or clears up, an earlier one."""
    tables.be_patient()
    source, home = _owner(app)
    for name, is_converting in availability.ask_each(ownership.is_converting).given.items():
        if is_converting:
            raise Conflict(
                f"The history in '{name}' is still being converted after the upgrade: wait for that."
            )
    if home.state == Stay.FILLING:
        if (
            home.other not in databases.NAMES
            or availability.ask_each(clock.now, [home.other], always=True).errors
        ):
            raise Conflict(
                f"The history of '{app}' has yet to come from '{home.other}', which does not answer. "
                f"If that is lost, give the history up with 'xtimer app recover {app} {source}'."
            )
        with _alone(app.pk, home.other):
            _let_history_follow(handover.arrival_of(home, source), say)
    if source != target:
        check(source, target)
        with _alone(app.pk, source):
            _hand_over(planned := Move(app.pk, source, target, secrets.token_hex(8)), wait, say)
            _let_history_follow(planned, say)
    with _alone(app.pk, target):
        # First, so that a move which only stood still cannot hand the app over to a copy that is deleted.
        with databases.use(target):
            for home in Home.objects.filter(pk=app.pk):
                handover.take_back(app.pk, home.move)
        if _owner(app)[0] == target:
            _delete_copies(app.pk, target, say)


def unfinished() -> list[str]:
    """Sentences about the moves into the database in use."""
    arriving = Home.objects.filter(state__in=[Stay.ARRIVING, Stay.READY, Stay.FILLING])
    apps = App.objects.filter(pk__in=list(arriving.values_list("pk", flat=True)), removed_at=None)
    return [
        f"The move of '{app}' to '{databases.current()}' is not finished. If it has stopped, run it again."
        for app in apps
    ]
