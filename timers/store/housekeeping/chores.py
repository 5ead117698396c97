"""Running a part of housekeeping in steps. Any worker may do so, so failures are noted in the database."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from timers.background.stage import Stage
from timers.background.step import Item, Step
from timers.models import Marker
from timers.store.firing import probes

PREFIX = "chore:"
# One failed run may be chance.
FAILED, FAILED_AGAIN = "failed", "failed again"


@contextmanager
def watched(name: str) -> Iterator[list[object]]:
    """The run has failed if it raises, or adds anything to the list."""
    failures: list[object] = []
    noted = Marker.objects.filter(name=PREFIX + name)
    try:
        yield failures
    except Exception as error:
        failures.append(error)
        raise
    finally:
        if not failures:
            noted.delete()
        elif not noted.update(value=FAILED_AGAIN):
            Marker.objects.get_or_create(name=PREFIX + name, defaults={"value": FAILED})


def work_off(name: str, do: Callable[[Step], object], sources: Iterable[Iterator[list[Item]]]) -> None:
    """What is set aside is tried again by the next run."""
    with watched(name) as failures:
        stage = Stage(name, do, probes.check)
        stage.work_off(sources)
        failures += stage.set_aside


def are_stuck() -> bool:
    return Marker.objects.filter(name__startswith=PREFIX, value=FAILED_AGAIN).exists()
