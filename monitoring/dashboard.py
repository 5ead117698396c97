"""The console's first page. History comes from the tallies, so it costs the same however much is stored."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.conf import settings
from django.db.models import QuerySet, Sum
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from monitoring import health, load
from monitoring.alerts import incidents
from monitoring.load import lateness_bound
from monitoring.models import Incident
from timers import timing
from timers.admin.access import Access
from timers.admin.language import translated
from timers.models import Tally, Timer
from timers.models.history import LATENESS_BOUNDS, LATENESS_COLUMNS
from timers.store import availability, databases
from timers.store.queries import backlog, lookup, replays, trouble, upcoming
from timers.store.queries.counting import Count
from timers.timing.durations import HOUR, MINUTE

LISTED, MOST_DESTINATIONS, ENDED_REPLAYS = 8, 500, 3
COLUMNS = ("succeeded", "failed", "skipped", "attempts", "failed_attempts", *LATENESS_COLUMNS)


class Period(NamedTuple):
    title: Any
    length: int
    step: int


PERIODS = {
    "1h": Period(_("Last hour"), HOUR, MINUTE),
    "6h": Period(_("Last 6 hours"), 6 * HOUR, 5 * MINUTE),
    "24h": Period(_("Last 24 hours"), 24 * HOUR, 20 * MINUTE),
}


def _sums(*columns: str) -> dict[str, Sum]:
    return {f"sum_{column}": Sum(column) for column in columns}


def _tallies(apps: list[int], starts: range) -> QuerySet[Tally]:
    return Tally.objects.filter(minute__gte=starts.start, minute__lt=starts.stop, app__in=apps)


def _series(access: Access, starts: range) -> dict[str, list[int]]:
    def by_minute(apps: list[int]) -> Iterable[tuple[Any, ...]]:
        return _tallies(apps, starts).values_list("minute").annotate(**_sums(*COLUMNS)).order_by()

    series = {column: [0] * len(starts) for column in COLUMNS}
    for minute, *sums in access.gather(by_minute):
        for column, count in zip(COLUMNS, sums, strict=True):
            series[column][(minute - starts.start) // starts.step] += count
    return series


def _charts(series: dict[str, list[int]], starts: range) -> dict[str, Any]:
    histograms = [list(counts) for counts in zip(*(series[c] for c in LATENESS_COLUMNS), strict=True)]
    return {
        "labels": [f"{timezone.localtime(timing.to_datetime(start)):%H:%M}" for start in starts],
        "last_bound": LATENESS_BOUNDS[-1],
        "throughput": [
            [_("Succeeded"), "green", series["succeeded"]],
            [_("Failed"), "red", series["failed"]],
            [_("Skipped"), "grey", series["skipped"]],
        ],
        "lateness": [
            [_("Half within"), "blue", [lateness_bound(counts, 0.5) for counts in histograms]],
            [_("99% within"), "amber", [lateness_bound(counts, 0.99) for counts in histograms]],
        ],
        "failures": [
            [_("Failed for good"), "red", series["failed"]],
            [_("Failed attempts"), "amber", series["failed_attempts"]],
        ],
    }


def _worst_destinations(access: Access, starts: range) -> list[dict[str, Any]]:
    def worst_of(apps: list[int]) -> Iterable[dict[str, Any]]:
        sums: Any = (
            _tallies(apps, starts).values("app", "host").annotate(**_sums("attempts", "failed_attempts"))
        )
        return sums.filter(sum_failed_attempts__gt=0).order_by("-sum_failed_attempts")[:LISTED]

    worst = sorted(access.gather(worst_of), key=lambda row: -row["sum_failed_attempts"])
    return [{**row, "app": access.apps[row["app"]]} for row in worst[:LISTED]]


def _of_this_outage(story: trouble.Story, incident: Incident | None) -> trouble.Story:
    """A failure that nobody has resolved may be from an earlier one. The alerts know when this one began."""
    if incident and story.since and incident.began_at > story.since + incidents.QUIET:
        return story._replace(since=incident.began_at)
    return story


def _replays(access: Access, now: int) -> dict[str, Any]:
    def rows_of(apps: list[int]) -> Iterable[dict[str, Any]]:
        lately = [each for each in replays.latest(apps, ENDED_REPLAYS) if (each.ended_at or now) > now - HOUR]
        for each in lately:
            asked = each.selection["as_of"], each.app_id
            is_continued = any(r.pk > each.pk and (r.selection["as_of"], r.app_id) == asked for r in lately)
            yield {
                "replay": each,
                "app": access.apps[each.app_id],
                "waits_for": replays.paused_throttle(each),
                "may_continue": each.state == "stopped" and not is_continued,
            }

    rows = access.gather(rows_of)
    return {
        "running_replays": [row for row in rows if row["replay"].state == "running"],
        "ended_replays": [row for row in rows if row["replay"].state != "running"],
        # Seconds between looks. The last calls of a replay are made after its end.
        "live": 2 if any((row["replay"].ended_at or now) > now - 10_000 for row in rows) else 10,
    }


def _incidents(access: Access, now: int, shown: int) -> dict[str, Any]:
    """What has not got through, the largest first."""
    found = access.each(lambda apps: trouble.find(apps, now))
    troubles = [each for some in found for each in some.at.items()]
    worst = sorted(troubles, key=lambda each: (-(each[1].retrying + each[1].failed).number, each[0]))

    def stories_of(apps: list[int]) -> Iterable[tuple[Any, trouble.Story]]:
        own = {place: each for place, each in worst[:shown] if place[0] in apps}
        known = incidents.at(own)
        for place, story in trouble.stories(own, now).items():
            yield place, _of_this_outage(story, known.get(place))

    stories = dict(access.gather(stories_of))
    return {
        "retrying": sum((each.retrying for each in found), Count()),
        "failed": sum((each.failed for each in found), Count()),
        "troubles": [
            {
                "app": access.apps[app],
                "host": host,
                "query": urlencode({"app": app, "host": host, "exact": "on"}),
                "trouble": each,
                "story": stories[app, host],
            }
            for (app, host), each in worst[:shown]
        ],
        "troubles_left_out": min(len(worst), MOST_DESTINATIONS) - len(stories),
    }


def _unplannable(access: Access, now: int) -> list[tuple[int, str]]:
    """The ids and names of the first few."""

    def first_of(apps: list[int]) -> Iterable[tuple[int, str]]:
        for each in [each for each in upcoming.unplannable(now) if each.app_id in apps][:LISTED]:
            app = access.apps[each.app_id]
            yield from ((pk, f"{app} / {name}") for name, pk in lookup.timer_ids(app, [each.name]).items())

    return access.gather(first_of)[:LISTED]


def _coming(access: Access, now: int) -> dict[str, Any]:
    def coming_of(apps: list[int]) -> tuple[Count, list[Timer]]:
        count, first = upcoming.coming(apps, now + HOUR, LISTED)
        return count, list(Timer.objects.filter(pk__in=first).only("name", "app", "next_due"))

    found = access.each(coming_of)
    first = sorted((timer for _count, some in found for timer in some), key=lambda timer: timer.next_due or 0)
    return {
        "coming": sum((count for count, _some in found), Count()),
        "coming_first": [(timer, access.apps[timer.app_id]) for timer in first[:LISTED]],
    }


def _health(access: Access, statuses: dict[str, health.Status]) -> dict[str, Any]:
    found = [(name, list(map(translated, each.problems))) for name, each in statuses.items()]
    found += [(name, [gettext("It does not answer.")]) for name in access.missing]
    problems = [problem for name, own in found for problem in health.naming(name, own)]
    nodes = {
        node.name: (node, name if node.role in ("dispatcher", "worker") else "", each.shards[node.name])
        for name, each in statuses.items()
        for node in each.nodes
    }
    return {"problems": problems, "nodes": list(nodes.values()), "several_databases": databases.SEVERAL}


def context(request: HttpRequest, shared: dict[str, Any]) -> dict[str, Any]:
    access = request.access = Access(request)  # type: ignore[attr-defined]
    statuses = availability.ask_each(health.status).require_one()
    now, period = next(iter(statuses.values())).now, PERIODS.get(request.GET.get("period", ""), PERIODS["1h"])
    end = now - now % period.step + period.step
    starts = range(end - period.length, end, period.step)
    series, backlogs = (
        _series(access, starts),
        dict(access.gather(lambda apps: backlog.by_app(apps, now).items())),
    )
    whole = backlog.together(backlogs.values())
    loads = load.heaviest_first(access.gather(lambda apps: load.of_apps(apps, backlogs, now)))
    shown = len(loads) if request.GET.get("apps") == "all" else LISTED
    destinations = MOST_DESTINATIONS if request.GET.get("destinations") == "all" else LISTED
    return {
        **shared,
        **_incidents(access, now, destinations),
        **_replays(access, now),
        **_health(access, statuses),
        **_coming(access, now),
        "unplannable": _unplannable(access, now),
        "flower_url": settings.FLOWER_URL,
        "periods": PERIODS,
        "period": period,
        "period_key": next(key for key, each in PERIODS.items() if each is period),
        "step": timing.format_duration(period.step),
        "charts": _charts(series, starts),
        "succeeded": sum(series["succeeded"]),
        "lateness": load.lateness_of([sum(series[column]) for column in LATENESS_COLUMNS]),
        "backlog": whole,
        "longest_wait": load.longest_wait(whole, now),
        "loads": [(access.apps[each.app_id], each) for each in loads[:shown]],
        "minutes": load.RECENT_MINUTES,
        "loads_left_out": max(0, len(loads) - shown),
        "destinations": _worst_destinations(access, starts),
    }
