"""Finding entries of the audit log."""

from collections.abc import Sequence
from dataclasses import dataclass

from timers.models import AuditEntry
from timers.store import ownership, sql
from timers.store.queries.pages import Condition, LatestFirst, Scan, among, contains, select


def has_subject(apps: Sequence[int] | None, subject: str) -> bool:
    where = [("t.subject = %s", subject), *([] if apps is None else [among("t.app_id", apps)])]
    return bool(select("1", f"timers_auditentry t {sql.using('audit_of_subject')}", where, "LIMIT 1"))


@dataclass(frozen=True)
class AuditSelection:
    # None is everything, also what belongs to no app.
    apps: Sequence[int] | None
    subject: str = ""
    # A part of each is enough.
    actor: str = ""
    action: str = ""
    subject_part: str = ""
    # Both inclusive.
    since: int | None = None
    until: int | None = None

    def admits(self, entry: AuditEntry) -> bool:
        """For the entries that one-shots hold themselves, which were found by their subject."""
        in_time = (self.since or 0) <= entry.at and (self.until is None or entry.at <= self.until)
        return in_time and self.actor.lower() in entry.actor.lower() and self.action.lower() in entry.action

    def latest_first(self) -> Scan:
        bounds = {"t.subject = %s": self.subject or None, "t.at >= %s": self.since, "t.at <= %s": self.until}
        served: list[Condition] = [each for each in bounds.items() if each[1] is not None]
        parts = {"t.actor": self.actor, "t.action": self.action, "t.subject": self.subject_part}
        where = [contains(column, text) for column, text in parts.items() if text]
        index = "audit_of_subject" if self.subject else "audit_by_time"
        if self.apps is None:
            if copies := ownership.elsewhere():
                where.append((f"COALESCE(t.app_id, 0) NOT IN {sql.numbers(copies)}",))
        elif len(self.apps) == 1:
            index = index if self.subject else "audit_of_app_by_time"
            served.append(among("t.app_id", self.apps))
        else:
            where.append(among("t.app_id", self.apps))
        return LatestFirst(f"timers_auditentry t {sql.using(index)}", [served], where, "t.at")

    def of_one_subject(self) -> Scan:
        """Of one app, whose entries the index has in order however many they are."""
        served = [("t.subject = %s", self.subject), among("t.app_id", self.apps or ())]
        return Scan(f"timers_auditentry t {sql.using('audit_of_subject')}", [served])
