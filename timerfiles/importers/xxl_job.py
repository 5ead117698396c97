"""XXL-JOB's jobs as timers with `xxl-job` targets, for the plugin in examples/xxl-job."""

from collections import defaultdict
from typing import Any

from timerfiles import variables
from timerfiles.errors import CannotImport, CommandError
from timerfiles.importers.result import Imported
from timerfiles.importers.tables import Row, tables
from timers.timing import Schedule, clean_schedule, format_instant

Timer = dict[str, Any]

ROUTES = {"FAILOVER": "failover", "ROUND": "round_robin", "SHARDING_BROADCAST": "broadcast"}
# Those that keep a job on one executor fail over, and those that spread its runs take turns.
NEAREST_ROUTES = {
    **dict.fromkeys(["FIRST", "LAST", "CONSISTENT_HASH"], "failover"),
    **dict.fromkeys(["RANDOM", "LEAST_FREQUENTLY_USED", "LEAST_RECENTLY_USED", "BUSYOVER"], "round_robin"),
}
OVERLAPS = {"SERIAL_EXECUTION": "queue", "DISCARD_LATER": "skip", "COVER_EARLY": "allow"}
REGISTERED, GIVEN = 0, "given"  # where a group's addresses are from. 1 is XXL-JOB's own form
RETRY_SECONDS = 10  # how often XXL-JOB looks for failures
RESULT_SECONDS = 300  # allowed beyond a job's timeout
BEFORE_APPLYING = (
    "Before applying, install the plugin in examples/xxl-job, start its relay, and set XXL_JOB_ACCESS_TOKEN "
    "to the executors' token (to any text, if they have none)."
)


def read_jobs(url: str, addresses: list[tuple[str, str]]) -> list[Row]:
    """Every job, with its executors' row under `group`. `addresses` replace an executor's, by its name."""
    if url.startswith("jdbc:"):
        raise CommandError("Write the JDBC URL as mysql://user:password@host:3306/xxl_job, without options.")
    with tables(url, "XXL-JOB") as read:
        groups = {row["id"]: row for row in read("xxl_job_group")}
        jobs = read("xxl_job_info")
    if jobs and not {"job_desc", "trigger_status"} <= jobs[0].keys():
        raise CommandError("These are not the tables of XXL-JOB 2.2 to 3.4.")
    names = {group["app_name"] for group in groups.values()}
    if unknown := [name for name, _ in addresses if name not in names]:
        raise CommandError(f"--executor: XXL-JOB has no {unknown[0]}. It has {', '.join(sorted(names))}.")
    for group in groups.values():
        if given := [urls for name, urls in addresses if name == group["app_name"]]:
            group.update(address_list=",".join(given), address_type=GIVEN)
    for job in jobs:
        job["group"] = groups.get(job["job_group"])
        if "job_cron" in job and "schedule_type" not in job:  # before 2.3
            job.update(schedule_type="CRON", schedule_conf=job["job_cron"], misfire_strategy="DO_NOTHING")
    return jobs


def import_xxl_job(jobs: list[Row], zone: str | None, now_ms: int) -> Imported:
    result, timers = Imported(now_ms), {}
    for job in jobs:
        try:
            timer = variables.escape(_timer(job, zone or "UTC"))
            timer["target"]["token"] = "${XXL_JOB_ACCESS_TOKEN}"
            comment = f"Job {job['id']}: {job['schedule_type']} {job['schedule_conf'] or ''}".strip()
            name = result.add(variables.escape(job["job_desc"].strip()), timer, comment)
        except CannotImport as reason:
            result.leave_out(f"Job {job['id']} ({job['job_desc']})", reason)
        else:
            timers[job["id"]] = result.timers[name][0]

    imported = [job for job in jobs if job["id"] in timers]
    notes = [(job, note) for job in imported for note in _differences(job, timers[job["id"]], now_ms)]
    notes += _link_children(imported, timers)
    ids_by_note = defaultdict(list)
    for job, note in notes:
        ids_by_note[note].append(str(job["id"]))
    result.notes += [
        f"Job{'s' * (len(ids) > 1)} {', '.join(ids)}: {note}" for note, ids in ids_by_note.items()
    ]
    if not zone and any("cron" in timer["schedule"] for timer in timers.values()):
        result.notes.append("Cron expressions are in UTC. If XXL-JOB's admin is not, give --timezone.")
    if timers:
        result.notes.append(BEFORE_APPLYING)
    return result


def _timer(job: Row, zone: str) -> Timer:
    target = _target(job)
    timer: Timer = {"schedule": _schedule(job, zone), "target": target, "overlap": OVERLAPS[_block(job)]}
    if target["route"] == "broadcast":
        timer["parts"] = len(target["urls"])
    timer["retry"] = {"max_attempts": max(job["executor_fail_retry_count"], 0) + 1}
    if job["executor_fail_retry_count"] > 0:
        timer["retry"] |= {"backoff": RETRY_SECONDS, "max_backoff": RETRY_SECONDS}
    labels = {"executor": job["group"]["app_name"], "author": job["author"]}
    timer["labels"] = {key: value for key, value in labels.items() if value}
    if not job["trigger_status"] and "manual" not in timer["schedule"]:
        timer["paused"] = True
    return timer


def _schedule(job: Row, zone: str) -> dict[str, Any]:
    kind, text = job["schedule_type"], (job["schedule_conf"] or "").strip()
    if kind == "NONE":
        return {"manual": True}
    if kind == "CRON":
        return {"cron": text, "dialect": "quartz", "timezone": zone}
    if kind == "FIX_RATE" and text.isdecimal():
        start = {"start": format_instant(job["trigger_next_time"])} if job["trigger_next_time"] > 0 else {}
        return {"every": int(text), **start}
    raise CannotImport(f"XXL-JOB has no schedule {kind} '{text}'")


def _block(job: Row) -> str:
    return block if (block := job["executor_block_strategy"]) in OVERLAPS else "SERIAL_EXECUTION"


def _target(job: Row) -> dict[str, Any]:
    strategy = job["executor_route_strategy"]
    if not (route := (ROUTES | NEAREST_ROUTES).get(strategy)):
        raise CannotImport(f"XXL-JOB has no route strategy {strategy}")
    urls = _addresses(job["group"])
    urls = urls[::-1] if strategy == "LAST" else urls
    target = {"type": "xxl-job", "urls": urls, "route": route, "job_id": job["id"]}
    if job["glue_type"] != "BEAN":
        target["glue"] = {"type": job["glue_type"].removeprefix("GLUE_"), "source": job["glue_source"] or ""}
    elif job["executor_handler"]:
        target["handler"] = job["executor_handler"]
    else:
        raise CannotImport("it names no handler")
    if job["executor_param"]:
        target["body"] = job["executor_param"]
    if _block(job) == "COVER_EARLY":
        target["block"] = "COVER_EARLY"
    if (timeout := job["executor_timeout"]) > 0:
        target |= {"job_timeout": timeout, "complete_within": timeout + RESULT_SECONDS}
    return target


def _addresses(group: Row | None) -> list[str]:
    if group is None:
        raise CannotImport("its executor has been deleted")
    urls = [url for each in (group["address_list"] or "").split(",") if (url := each.strip())]
    if not urls:
        raise CannotImport(f"{group['app_name']} has no address. Give one with --executor")
    if wrong := [url for url in urls if not url.startswith(("http://", "https://"))]:
        raise CannotImport(f"the address {wrong[0]} is no URL. Executors before 2.2 do not speak HTTP")
    return urls


def _differences(job: Row, timer: Timer, now_ms: int) -> list[str]:
    target, strategy, schedule = timer["target"], job["executor_route_strategy"], timer["schedule"]
    several, planned = len(target["urls"]) > 1, job["trigger_next_time"]
    found = []
    if "cron" in schedule and job["trigger_status"] and planned > 0:
        loaded = Schedule.load(clean_schedule(schedule, now_ms), planned - 1)
        if loaded.next_after(planned - 1) != planned:
            found.append(f"XXL-JOB's next run is not a due time in {schedule['timezone']}. Check --timezone.")
    if job["group"]["address_type"] == REGISTERED:
        found.append(
            "the addresses are those registered now. If they change, give --executor one that stays."
        )
    if job["group"]["address_type"] == GIVEN and target["route"] == "broadcast" and not several:
        found.append("with one address, the broadcast reaches one executor, as the only shard.")
    if several and strategy in NEAREST_ROUTES:
        found.append(f"{strategy} becomes {target['route']}.")
    if several and timer["overlap"] != "allow" and target["route"] != "failover":
        found.append("a run that is under way now blocks the next on every executor, not only on its own.")
    if "manual" not in schedule and job["misfire_strategy"] != "FIRE_ONCE_NOW":
        found.append("after an outage the latest missed run is made up. To drop it, add expires_after.")
    if "manual" not in schedule and timer["overlap"] == "queue":
        found.append("of the runs that queue behind a slow one, only the latest is kept, as catch_up says.")
    if "job_timeout" not in target:
        found.append("a run with no result after an hour fails. For longer ones, set target.complete_within.")
    if job["alarm_email"]:
        found.append(f"no mail goes to {job['alarm_email']}. Set up the app's alerts.")
    return found


def _link_children(jobs: list[Row], timers: dict[int, Timer]) -> list[tuple[Row, str]]:
    """Gives each parent's timer its `on_success`, and returns what is to be said."""
    by_id, notes = {job["id"]: job for job in jobs}, []
    links: dict[int, int] = {}
    for job in jobs:
        for text in filter(None, map(str.strip, (job["child_jobid"] or "").split(","))):
            child = int(text) if text.isdecimal() else 0
            if child not in timers:
                notes.append((job, f"child {text} is not run, because no such job was imported."))
            elif job["id"] in links:
                notes.append((job, f"child {child} is not run, because a timer has only one on_success."))
            elif _leads_to(links, child, job["id"]):
                notes.append((job, f"child {child} is not run, because that would make a cycle."))
            else:
                links[job["id"]] = child
    for parent, child in links.items():
        timers[parent]["on_success"] = timers[child]["name"]
        if timers[parent].get("parts", 1) > 1:
            notes.append((by_id[parent], "the child runs once after all shards, and not after each."))
        # XXL-JOB runs a stopped child, whereas xtimer holds a paused follow-up.
        if timers[child].pop("paused", False):
            timers[child]["schedule"] = {"manual": True}
            notes.append((by_id[child], "stopped, but run as a child, so the schedule becomes manual."))
    return notes


def _leads_to(links: dict[int, int], start: int, end: int) -> bool:
    while start != end and start in links:
        start = links[start]
    return start == end
