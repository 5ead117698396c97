"""Who changed what. Entries are written in the transaction of the change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from timers.definition.changes import Path, changed_paths, in_words
from timers.models import App, AuditEntry
from timers.models.reasons import dump_reason
from timers.store import sql

DETAIL_LENGTH = 500


@dataclass(frozen=True)
class Actor:
    """Someone acting on one app: an API key, a person in the admin, or a command."""

    app: App
    name: str
    key_id: int = 0
    # The digest of a key that has yet to be looked up for this request: see `callers.presume`.
    unconfirmed: str = ""


def key_name(prefix: str) -> str:
    return f"key {prefix}"


def changes(old: dict[str, Any], new: dict[str, Any], paths: Sequence[Path] | None = None) -> str:
    """A detail that says from what to what. Give it masked values; `paths` can name a secret that changed."""
    return in_words(old, new, list(changed_paths(old, new)) if paths is None else paths, DETAIL_LENGTH)


def log_each(now: int, entries: Iterable[tuple[Actor, str, str, str]]) -> None:
    """Each entry is who acted, an action, its subject and a detail."""
    rows = [
        (now, actor.app.pk, actor.name[:200], action, subject, dump_reason(detail, DETAIL_LENGTH))
        for actor, action, subject, detail in entries
    ]
    sql.insert("timers_auditentry", ("at", "app_id", "actor", "action", "subject", "detail"), rows)


def log_many(actor: Actor, now: int, entries: Iterable[tuple[str, str, str]]) -> None:
    log_each(now, [(actor, *entry) for entry in entries])


def log(actor: Actor, now: int, action: str, subject: str, detail: str = "") -> None:
    log_many(actor, now, [(action, subject, detail)])


def log_outside_apps(by: str, now: int, action: str, subject: str, detail: str = "") -> None:
    """For what belongs to the whole installation, such as people."""
    AuditEntry.objects.create(at=now, actor=by[:200], action=action, subject=subject, detail=detail)
