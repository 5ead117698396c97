"""`xtimer apply`, `export` and `import`. Results go to standard output, and all else to standard error."""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from timerfiles import applying, exporting, report
from timerfiles.connecting import PAGE_SIZE, connect, key_is_read_only
from timerfiles.errors import CommandError, FileError
from timerfiles.importers.crontab import import_crontab
from timerfiles.importers.result import Imported
from timerfiles.reading import KINDS, check_source, read_file
from timerfiles.variables import MASK
from timerfiles.writing import write_list, write_timers
from timerfiles.yamltree import MAX_CHARACTERS
from timers.timing import TimingError, find_zone

CHANGED = 3  # the exit status. A mistake is 1, and argparse has 2


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    try:
        return options.run(options) or 0
    except FileError as error:
        _say("Nothing was changed, because of these mistakes:")
        for line, message in error.mistakes:
            _say(f"{'standard input' if options.file == '-' else options.file}, line {line}: {message}")
        return 1
    except CommandError as error:
        _say(str(error))
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="xtimer")
    commands = parser.add_subparsers(required=True)
    where = "The service is named by XTIMER_URL (default http://localhost:8000) and XTIMER_API_KEY."

    apply = commands.add_parser("apply", description="Set what a file holds.", epilog=where)
    apply.add_argument("file", help="YAML or JSON, or - for standard input")
    apply.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    apply.add_argument(
        "--exit-code", action="store_true", help=f"exit with {CHANGED} if there is anything to change"
    )
    apply.add_argument(
        "--prune", action="store_true", help="delete the source's timers that the file no longer has"
    )
    apply.add_argument(
        "--yes", action="store_true", help="let --prune go ahead though the file has no timers"
    )
    apply.add_argument(
        "--source", help="who owns the file's timers, in place of its `source:`; --prune needs one of the two"
    )
    apply.set_defaults(run=_apply)

    export = commands.add_parser(
        "export", description="Print the app as a file; with a filter, only timers.", epilog=where
    )
    export.add_argument("--state", choices=["active", "paused", "finished"])
    export.add_argument("--prefix", help="only names that start so")
    export.add_argument("--label", metavar="KEY:VALUE")
    export.add_argument("--source", help="only timers with this source, such as apply")
    export.set_defaults(run=_export)

    importers = commands.add_parser("import", description="Print other schedulers' jobs as a timer file.")
    kinds = importers.add_subparsers(required=True)
    crontab = kinds.add_parser("crontab", help="the curl and wget lines of a user or system crontab")
    crontab.add_argument("file", help="or - for standard input")
    crontab.add_argument("--timezone", type=_zone, help="of cron's machine, for lines without CRON_TZ (UTC)")
    crontab.set_defaults(run=_import_crontab)
    beat = kinds.add_parser("beat", help="the periodic tasks of django-celery-beat")
    beat.add_argument("database_url", help="mysql://…, postgres://… or sqlite:///…")
    beat.add_argument(
        "--broker", default="default", help="the name that xtimer knows your broker by (default)"
    )
    beat.add_argument("--timezone", type=_zone, help="TIME_ZONE, if the project has USE_TZ off")
    beat.add_argument(
        "--crontab-timezone",
        type=_zone,
        help="Celery's zone, if the project has DJANGO_CELERY_BEAT_TZ_AWARE off (that of --timezone)",
    )
    beat.set_defaults(run=_import_beat)
    xxl_job = kinds.add_parser("xxl-job", help="the jobs of XXL-JOB 2.2 to 3.4, for the xxl-job plugin")
    xxl_job.add_argument("database_url", help="mysql://user:password@host/xxl_job")
    xxl_job.add_argument("--timezone", type=_zone, help="of the JVM that runs XXL-JOB's admin (UTC)")
    xxl_job.add_argument(
        "--executor",
        type=_executor,
        action="append",
        default=[],
        metavar="APP_NAME=URL",
        help="an address that stays, such as a Service's, in place of those registered; may be repeated",
    )
    xxl_job.set_defaults(run=_import_xxl_job)
    return parser


def _apply(options: argparse.Namespace) -> int:
    try:
        source = None if options.source is None else check_source(options.source)
    except ValueError as error:
        raise CommandError(f"--source {error}.") from None
    if (read_only := key_is_read_only()) and not options.dry_run:
        raise CommandError("XTIMER_API_KEY is read-only. Add --dry-run, or use a key that may write.")
    entries, own_source = read_file(_read(options.file), os.environ, may_lack_secrets=read_only)
    if read_only:
        unset = ", ".join(sorted({name for entry in entries for name in entry.unset}))
        _say("The key is read-only, so secrets are not compared." + (unset and f" Not set: {unset}."))
    with connect() as client:
        steps = applying.plan(client, entries, source or own_source, options.prune, _progress)
        if not options.dry_run:
            gone = sum(step.outcome == "deleted" for step in steps)
            if gone and not options.yes and all(entry.kind != "timers" for entry in entries):
                _confirm(f"The file has no timers, so --prune would delete all {gone:,} applied before.")
            applying.carry_out(client, steps, _progress)
    _print(f"{line}\n" for line in report.describe(steps, options.dry_run))
    changes = any(step.needs_write or step.outcome == "deleted" for step in steps)
    return CHANGED if options.exit_code and changes else 0


def _export(options: argparse.Namespace) -> None:
    filters = {
        name: value for name in ("state", "prefix", "label", "source") if (value := vars(options)[name])
    }

    def items(kind: str) -> Iterator[dict[str, Any]]:
        for count, item in enumerate(client.items(f"/{kind}", limit=PAGE_SIZE, **filters), 1):
            yield exporting.for_file(kind, item)
            if count % PAGE_SIZE == 0:
                _say(f"Exporting: {count:,}")

    # Printed only when whole: applied with --prune, half an export would delete the other half.
    with connect() as client:
        source = options.source if filters.keys() == {"source"} else None
        timers = list(write_timers(((timer, "") for timer in items("timers")), source))
        # After the timers, so as to have all that they name.
        pieces = [write_list(kind, list(items(kind))) for kind in KINDS[:-1] if not filters] + timers
    _print(pieces)
    if any(MASK in piece for piece in pieces):
        _say("Each secret is a variable. Set those to apply the file elsewhere: here, an unset one is kept.")


def _import_crontab(options: argparse.Namespace) -> None:
    _print_import(import_crontab(_read(options.file), options.timezone, int(time.time() * 1000)))


def _import_beat(options: argparse.Namespace) -> None:
    # This loads Django and Celery, which the other commands need not wait for.
    from timerfiles.importers.beat import import_beat, read_tasks

    tasks = read_tasks(options.database_url)
    # Without USE_TZ, beat can save to MySQL and SQLite only if TZ_AWARE is off too.
    is_postgres = options.database_url.startswith(("postg", "pgsql", "psql"))
    crontab_zone = options.crontab_timezone or (None if is_postgres else options.timezone)
    _print_import(import_beat(tasks, options.broker, crontab_zone, int(time.time() * 1000)))


def _import_xxl_job(options: argparse.Namespace) -> None:
    from timerfiles.importers.xxl_job import import_xxl_job, read_jobs

    jobs = read_jobs(options.database_url, options.executor)
    _print_import(import_xxl_job(jobs, options.timezone, int(time.time() * 1000)))


def _print_import(result: Imported) -> None:
    _print(write_timers(result.timers.values()))
    _say("\n".join([*result.notes, f"{len(result.timers):,} imported, {result.left_out:,} not."]))


def _zone(name: str) -> str:
    try:
        return find_zone(name).key
    except TimingError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _executor(text: str) -> tuple[str, str]:
    name, _, urls = (part.strip() for part in text.partition("="))
    if not (name and all(url.strip().startswith(("http://", "https://")) for url in urls.split(","))):
        raise argparse.ArgumentTypeError("write the executor's AppName and a URL: orders=http://orders:9999/")
    return name, urls


def _read(file: str) -> str:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            raw = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
    if len(raw) > MAX_CHARACTERS:
        raise CommandError(f"{file} is over {MAX_CHARACTERS >> 20} MiB.")
    try:
        return raw.decode(json.detect_encoding(raw))  # UTF-8 or, as PowerShell saves, UTF-16; with any BOM
    except UnicodeDecodeError as error:
        raise FileError.at(
            raw.count(b"\n", 0, error.start) + 1, "not UTF-8: save the file as UTF-8"
        ) from None


def _confirm(warning: str) -> None:
    _say(warning)
    can_ask = not sys.stdin.closed and sys.stdin.isatty()
    if not (can_ask and input("Delete them? [y/N] ").strip().lower() in ("y", "yes")):
        raise CommandError("Nothing was deleted. Add --yes to go ahead.")


def _progress(phase: str, done: int, total: int) -> None:
    if total > applying.BATCH_TIMERS:
        _say(f"{phase}: {done:,} of {total:,}")


def _print(pieces: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(piece.encode() for piece in pieces)  # UTF-8, whatever the locale
    sys.stdout.flush()


def _say(message: str) -> None:
    print(message, file=sys.stderr)
