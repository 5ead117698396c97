"""What a crontab line does around its curl or wget command: waiting, locking and logging."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from timerfiles.errors import CannotImport
from timerfiles.importers import http_commands, shell

USER = re.compile(r"[A-Za-z_][\w.-]*")
# Followed by `curl`, these are commands that do something else with it, and not a system crontab's user.
NOT_USERS = {"echo", "printf", "which", "type", "man", "killall", "pkill", "pgrep", "torsocks", "proxychains"}
# These start the command after them, which makes the same request with any of these options. A trailing =
# says that one takes a value.
LAUNCHERS = {
    **dict.fromkeys(("exec", "nohup", "cronic"), ""),
    "command": "p",
    "env": "i ignore-environment u= unset= C= chdir=",
    "nice": "n= adjustment=",
    "ionice": "c= class= n= classdata= t ignore",
    "chrt": "b batch f fifo i idle o other r rr",
    "taskset": "c cpu-list",
    "setsid": "f fork w wait",
    "stdbuf": "i= input= o= output= e= error=",
    "sudo": "u= user= g= group= E preserve-env H set-home n non-interactive",
    "runuser": "u= user= g= group=",
    "time": "p portability v verbose f= format=",
    "chronic": "e v",
    "timeout": "k= kill-after= s= signal= v verbose foreground preserve-status",
}
FLOCK = "n nonblock nb x e exclusive o close F no-fork verbose w= wait= timeout= E= conflict-exit-code="
SHELLS = {"sh", "bash", "dash"}
SHELL_OPTIONS = "c e l login"
KNOWN = {*http_commands.PROGRAMS, *LAUNCHERS, *SHELLS, "flock", "sleep", "cd"}
SETTING = re.compile(r"([A-Za-z_]\w*)=.*", re.ASCII)
# These change no request. Others can, as a proxy's address does.
HARMLESS_VARIABLE = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|PATH|TERM|TZ")
# These only tidy or keep what they are given.
LOGGERS = {"logger", "systemd-cat", "tee", "ts", "cat", "head", "tail", "grep", "jq", "mail", "mailx"}
RANDOM_SLEEP = re.compile(r"\bsleep\s+\$(?:\(\(|\[)\s*\$?RANDOM\s*\\%\s*([0-9]{1,5})\s*(?:\)\)|\])([smh]?)")
SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass
class Job:
    program: str = ""
    arguments: list[str] = field(default_factory=list)
    user: str = ""
    delay: float = 0  # seconds, as are the next two
    jitter: float = 0
    time_limit: float = 0
    lock: str = ""
    fields: dict[str, Any] = field(default_factory=dict)  # of the timer
    notes: list[str] = field(default_factory=list)


def unwrap(line: str, assigned: Mapping[str, str]) -> Job:
    job = Job()
    commands = _commands(line, assigned, job)
    first = commands[0].words
    if len(first) > 1 and USER.fullmatch(first[0]) and first[0] not in KNOWN | NOT_USERS:
        if _program(first[1:]) not in KNOWN and not SETTING.fullmatch(first[1]):
            raise _not_a_request(first)
        job.user = first.pop(0)
    _read(commands, assigned, job)
    if not job.program:
        raise _not_a_request(first)
    return job


def _commands(line: str, assigned: Mapping[str, str], job: Job) -> list[shell.Command]:
    if (random := RANDOM_SLEEP.search(line)) and not re.search("curl|wget", line[: random.start()]):
        job.jitter += int(random[1]) * SECONDS[random[2]]
        line = line.replace(random[0], "sleep 0", 1)
    return shell.split(line, assigned)


def _read(commands: list[shell.Command], assigned: Mapping[str, str], job: Job) -> None:
    for command in commands:
        job.notes += [f"nothing is written to {output}" for output in command.outputs]
        program = _program(command.words)
        if job.program and command.after == "|" and program in LOGGERS:
            job.notes.append(f"nothing is given to `{program}`: the history keeps the start of each answer")
        elif job.program or command.after == "|":
            raise shell.needs_a_shell(command.after)
        elif program == "sleep":
            job.delay += sum(map(_seconds, command.words[1:]))
        elif program != "cd":
            _start(command.words, assigned, job)


def _start(words: list[str], assigned: Mapping[str, str], job: Job) -> None:
    program, arguments = _program(words), words[1:]
    if arguments and (setting := SETTING.fullmatch(words[0])):
        if not HARMLESS_VARIABLE.fullmatch(setting[1]):
            raise CannotImport(f"it sets {setting[1]} for its command, which a timer cannot")
        _start(arguments, {name: value for name, value in assigned.items() if name != setting[1]}, job)
    elif program in http_commands.PROGRAMS:
        job.program, job.arguments = program, arguments
    elif program in LAUNCHERS:
        _start(_launched(program, arguments, job), assigned, job)
    elif program == "flock":
        _start(_flock(arguments, job), assigned, job)
    elif program in SHELLS and (script := _script(program, arguments)):
        as_in_a_crontab = script.replace("$${", "${").replace("%", "\\%")
        _read(_commands(as_in_a_crontab, assigned, job), assigned, job)
    else:
        raise _not_a_request(words)


def _launched(program: str, arguments: list[str], job: Job) -> list[str]:
    """Returns the command that it runs."""
    if program == "nice" and arguments and re.fullmatch("-[-+]?[0-9]+", arguments[0]):  # as in `nice -10`
        arguments = arguments[1:]
    command = shell.read_options(program, LAUNCHERS[program], arguments)[1]
    if command and program in ("timeout", "chrt", "taskset"):  # a limit, a priority or a list of cores
        operand = command.pop(0)
        job.time_limit = _seconds(operand) if program == "timeout" else job.time_limit
    if not command:
        raise CannotImport(f"its {program} runs no command")
    return command


def _script(shell_name: str, arguments: list[str]) -> str | None:
    """What `sh -c` is to run, unless a variable that is not known yet is a part of it."""
    match shell.read_options(shell_name, SHELL_OPTIONS, arguments):
        case options, [script] if ("-c", "") in options and not re.search(r"(?<!\$)\$\{", script):
            return script
    return None


def _flock(arguments: list[str], job: Job) -> list[str]:
    """Returns the command that it runs."""
    options, rest = shell.read_options("flock", FLOCK, arguments)
    if len(rest) < 2:
        raise CannotImport("its flock runs no command")
    job.lock, *command = rest
    waits = [_seconds(value) for name, value in options if name in ("-w", "--wait", "--timeout")]
    if 0 in waits or any(name in ("-n", "--nb", "--nonblock") for name, _ in options):
        job.fields["overlap"] = "skip"
    else:
        job.fields["overlap"] = "queue"
        if waits:
            job.fields["expires_after"] = f"{waits[-1]:g}s"
    became = " and ".join(f"`{name}: {value}`" for name, value in job.fields.items())
    job.notes.append(f"flock became {became}, which keeps only this timer's own runs apart")
    return ["sh", "-c", *command[1:]] if command[0] in ("-c", "--command") else command


def _program(words: list[str]) -> str:
    return PurePosixPath(words[0]).name if words else ""


def _seconds(text: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)([smhd]?)", text)):
        raise CannotImport("it waits for a time that is not a plain number")
    return float(found[1]) * SECONDS[found[2]]


def _not_a_request(words: list[str]) -> CannotImport:
    # Only the start is shown: later words can be secrets.
    start = " ".join(word.partition("=")[0] for word in words[:2] if not word.startswith("-"))
    return CannotImport(f"`{start}` is not a plain curl or wget command")
