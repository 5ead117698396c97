"""A user or system crontab's curl and wget lines as HTTP timers."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from timerfiles.errors import CannotImport
from timerfiles.importers import http_commands, shell
from timerfiles.importers.result import Imported

ASSIGNMENT = re.compile(r"""([A-Za-z_]\w*)\s*=\s*(["']?)(.*)\2""")
JOB = re.compile(r"(@\w+|[\d*]\S*(?:\s+\S+){4})\s+(.+)")
USER = re.compile(r"[A-Za-z_][\w.-]*")
# Followed by `curl`, these are commands that do something else with it, and not a system crontab's user.
NOT_USERS = {"echo", "printf", "which", "type", "man", "killall", "pkill", "pgrep", "torsocks", "proxychains"}
# These only start the command after them.
LAUNCHERS = {"exec", "command", "env", "nice", "nohup", "sudo", "time", "chronic", "cronic"}


@dataclass
class _Reader:
    result: Imported
    timezone: str | None
    assigned: dict[str, str] = field(default_factory=dict)
    users: set[str] = field(default_factory=set)
    zone_guessed: bool = False

    def assign(self, where: str, name: str, value: str) -> None:
        self.assigned[name] = value
        if name == "MAILTO" and value:
            self.result.notes.append(f"{where}: MAILTO is not carried over: see XTIMER_ALERT_URLS")
        if name == "TZ":
            self.result.notes.append(f"{where}: TZ does not move cron's times, so is ignored: see --timezone")

    def job(self, where: str, line: str, comment: str) -> None:
        if not (job := JOB.fullmatch(line)):
            raise CannotImport("it is neither five time fields and a command, nor NAME=value")
        cron = " ".join(job[1].split())
        if cron.lower() == "@reboot":
            raise CannotImport("@reboot is not a time")
        words, outputs = shell.split(job[2], self.assigned)
        request = http_commands.convert(*self._command(words))
        zone = self.assigned.get("CRON_TZ") or self.timezone
        schedule = {"cron": cron, "timezone": zone} if zone else {"cron": cron}
        url = urlsplit(request.fields["target"]["url"])
        name = "-".join(re.findall(r"[\w.]+", f"{url.hostname} {unquote(url.path)}"))[:80]
        self.result.add(name, {"schedule": schedule, **request.fields}, comment)
        self.zone_guessed |= not zone
        notes = request.notes + [f"nothing is written to {output}" for output in outputs]
        for variable in dict.fromkeys(re.findall(r"(?<!\$)\$\{(\w+)\}", " ".join(words))):
            notes.append(
                f"the crontab does not assign ${variable}: `xtimer apply` will read it from its environment"
            )
        self.result.notes += [f"{where}: {note}" for note in notes]

    def _command(self, words: list[str]) -> tuple[str, list[str]]:
        for index, word in enumerate(words):
            program = PurePosixPath(word).name
            if program in http_commands.PROGRAMS:
                self.users.update(set(words[:index][:1]) - LAUNCHERS if "/" not in words[0] else ())
                return program, words[index + 1 :]
            may_be_user = index == 0 and USER.fullmatch(word) and word not in NOT_USERS
            if not (may_be_user or program in LAUNCHERS):
                break
        # Only the start is shown: later words can be secrets.
        start = " ".join(word.partition("=")[0] for word in words[:2] if not word.startswith("-"))
        raise CannotImport(f"`{start}` is not a plain curl or wget command")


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
                reader.result.leave_out(where, reason)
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
