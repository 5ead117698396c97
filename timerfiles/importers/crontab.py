"""A user or system crontab's curl and wget lines as HTTP timers."""

import re
import unicodedata
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from timerfiles.errors import CannotImport
from timerfiles.importers import http_commands, wrappers
from timerfiles.importers.delays import delayed
from timerfiles.importers.result import Imported

ASSIGNMENT = re.compile(r"""([A-Za-z_]\w*)\s*=\s*(["']?)(.*)\2""")
JOB = re.compile(r"(@\w+|[\d*]\S*(?:\s+\S+){4})\s+(.+)")
# By the pattern of their names, the variables that cron, curl or wget obey and a timer does not.
NOT_OBEYED = {
    "MAILTO": "{} is not carried over: see XTIMER_ALERT_URLS",
    "TZ": "{} does not move cron's times, so is ignored: see --timezone",
    "(?i)(https?|all)_proxy": "{} is not carried over: the operator sets XTIMER_CALLBACK_PROXY instead",
    "CURL_CA_BUNDLE|SSL_CERT_FILE|SSL_CERT_DIR": "{} is not carried over: see XTIMER_CALLBACK_CA_FILE",
    "CURL_HOME|WGETRC": "the settings that {} leads to are not carried over",
}


@dataclass
class _Reader:
    result: Imported
    timezone: str | None
    assigned: dict[str, str] = field(default_factory=dict)
    users: set[str] = field(default_factory=set)
    locks: dict[str, str] = field(default_factory=dict)  # each file, and the first line that takes it
    zone_guessed: bool = False

    def assign(self, where: str, name: str, value: str) -> None:
        self.assigned[name] = value
        for pattern, note in NOT_OBEYED.items():
            if value and re.fullmatch(pattern, name):
                self.result.notes.append(f"{where}: {note.format(name)}")

    def job(self, where: str, line: str, comment: str) -> None:
        if not (parts := JOB.fullmatch(line)):
            raise CannotImport("it is neither five time fields and a command, nor NAME=value")
        cron = " ".join(parts[1].split())
        if cron.lower() == "@reboot":
            raise CannotImport("@reboot is not a time")
        job = wrappers.unwrap(parts[2], self.assigned)
        fields = http_commands.convert(job.program, job.arguments, job.time_limit, job.notes)
        schedule = self._schedule(cron, job)
        url = urlsplit(fields["target"]["url"])
        name = "-".join(re.findall(r"[\w.]+", f"{url.hostname} {unquote(url.path)}"))[:80]
        self.result.add(name, {"schedule": schedule, **fields, **job.fields}, comment)
        self.zone_guessed |= "timezone" not in schedule
        self.users.update(filter(None, [job.user]))
        self._note_shared_lock(where, job)
        for variable in dict.fromkeys(re.findall(r"(?<!\$)\$\{(\w+)\}", " ".join(job.arguments))):
            job.notes.append(
                f"the crontab does not assign ${variable}: `xtimer apply` will read it from its environment"
            )
        self.result.notes += [f"{where}: {note}" for note in job.notes]

    def _schedule(self, cron: str, job: wrappers.Job) -> dict[str, str]:
        schedule = {"cron": cron}
        if job.delay:
            schedule = delayed(cron, job.delay, self.result.now_ms)
            job.notes.append(f"its sleep of {job.delay:g} s is now in the schedule: `{schedule['cron']}`")
        if job.jitter:
            schedule["jitter"] = f"{job.jitter:g}s"
            job.notes.append("its random sleep became `jitter`, which is the same for every run")
        if zone := self.assigned.get("CRON_TZ") or self.timezone:
            schedule["timezone"] = zone
        return schedule

    def _note_shared_lock(self, where: str, job: wrappers.Job) -> None:
        if job.lock and (first := self.locks.setdefault(job.lock, where)) != where:
            job.notes.append(
                f"it shares its lock with {first}: give both timers one throttle with `max_in_flight: 1`"
            )


def _with_likely_cause(reason: CannotImport, line: str) -> CannotImport:
    """Pasted from a web page, a line can hold what looks like a space or a quote, and is none to a shell."""
    for character in line:
        if not character.isascii() and unicodedata.category(character) in ("Zs", "Cf", "Pi", "Pf"):
            name = f"U+{ord(character):04X} {unicodedata.name(character)}"
            return CannotImport(f"{reason}. It holds {name}, which a shell reads as a letter")
    return reason


def import_crontab(text: str, timezone: str | None, now_ms: int) -> Imported:
    reader = _Reader(Imported(now_ms), timezone)
    comment = ""
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        line, where = raw.strip(), f"line {number}"
        if line.startswith("#"):
            comment = line.lstrip("# \t")
            continue
        if assignment := ASSIGNMENT.fullmatch(line):
            reader.assign(where, assignment[1], assignment[3])
        elif line:
            try:
                reader.job(where, line, comment)
            except CannotImport as reason:
                reader.result.leave_out(where, _with_likely_cause(reason, line))
        comment = ""
    notes = reader.result.notes
    if reader.users:
        notes.append(f"Read as a system crontab's user, and dropped: {', '.join(sorted(reader.users))}.")
    if reader.zone_guessed:
        notes.append(
            "Lines without CRON_TZ are in UTC. If cron's machine is not, import again with --timezone."
        )
    if reader.result.timers:
        notes.append("Unlike cron, xtimer retries a call that is not answered with 2xx: see `retry`.")
    return reader.result
