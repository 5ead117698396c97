"""The console's users. Each is a superuser, or a viewer or an operator in each of some apps."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import NamedTuple

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session
from django.db.models import Sum
from django.utils import timezone

from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import App
from timers.store import audit, clock, sql


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    SUPERUSER = "superuser"


GROUPS = (Role.OPERATOR, Role.VIEWER)
# It begins the names of the provider's people. No local name can have a colon.
PROVIDED = "sso:"


class Grants(NamedTuple):
    role: Role | None
    # Where they have that role.
    apps: set[App]
    # Where they are only a viewer.
    viewed: set[App]


def install_roles() -> None:
    for role in GROUPS:
        Group.objects.get_or_create(name=role.value)


def is_provided(name: str) -> bool:
    return name.startswith(PROVIDED)


def role_of(user: User) -> Role | None:
    """The role that goes with the apps that they are given. A group keeps it, and grants nothing itself."""
    if user.is_superuser:
        return Role.SUPERUSER
    groups = {group.name for group in user.groups.all()}
    return next((role for role in GROUPS if role in groups), None)


def grants_of(user: User) -> Grants:
    if not user.pk:
        return Grants(None, set(), set())
    role, seen, operated = role_of(user), set(user.xtimer_apps.all()), set(user.operated_apps.all())
    return Grants(role, seen, set()) if role is Role.VIEWER else Grants(role, operated, seen - operated)


def namesake(name: str, but: User) -> str | None:
    """Someone else whose name differs from this one in letter case at most."""
    others = User.objects.exclude(pk=but.pk).values_list("username", flat=True)
    return next((other for other in others if other.casefold() == name.casefold()), None)


def _end_logins(user: User) -> None:
    """Django only ignores the sessions of a disabled user, so they would work again if that were undone."""
    live = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [each.pk for each in live if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()


def locks(names: Sequence[str]) -> dict[str, list[str]]:
    """By name, the addresses from which it cannot log in for now."""
    since = timezone.now() - settings.AXES_COOLOFF_TIME
    recent = AccessAttempt.objects.filter(username__in=names, attempt_time__gte=since)
    # One row for each browser.
    counted = recent.values_list("username", "ip_address").annotate(failures=Sum("failures_since_start"))
    spelt, found = {name.casefold(): name for name in names}, defaultdict(list)
    for name, address, _label in counted.filter(failures__gte=settings.AXES_FAILURE_LIMIT):
        found[name if name in names else spelt.get(name.casefold(), name)].append(address)
    return found


@sql.transaction
def unlock(user: User, by: str) -> None:
    if AccessAttempt.objects.filter(username=user.username).delete()[0]:
        audit.log_outside_apps(by, clock.now(), "person.unlock", user.username)


@sql.transaction
def remove(user: User, by: str) -> None:
    _end_logins(user)
    user.delete()
    audit.log_outside_apps(by, clock.now(), "person.delete", user.username)


def log_own_password_change(name: str) -> None:
    audit.log_outside_apps(name, clock.now(), "person.password", name)


def _facts(pk: int | None) -> dict[str, object]:
    """As they are stored."""
    if pk is None or not (user := User.objects.filter(pk=pk).first()):
        return {}
    role, apps, viewed = grants_of(user)
    return {
        "name": user.username,
        "role": role and role.value,
        "may_log_in": user.is_active,
        "apps": sorted(map(str, apps)),
        **({"viewer_of": sorted(map(str, viewed))} if viewed else {}),
    }


@sql.transaction
def save(
    user: User,
    role: Role | None,
    apps: Collection[App],
    by: str,
    new_password: bool,
    viewed: Collection[App] = (),
) -> None:
    """`user` has its password hashed already, which takes too long for a transaction."""
    if role is Role.OPERATOR and (both := set(apps) & set(viewed)):
        raise Conflict(_("Give '{}' one role: it is in both lists.").format(min(map(str, both))), "viewed")
    before = _facts(user.pk)
    user.is_staff, user.is_superuser = True, role is Role.SUPERUSER
    renamed = not User.objects.filter(pk=user.pk, username=user.username).exists()
    if renamed and (other := namesake(user.username, user)):
        raise Conflict(_("There is a person named '{}' already.").format(other), "username")
    was_disabled = User.objects.filter(pk=user.pk, is_active=False).exists()
    changed = ["username", "is_active", "is_staff", "is_superuser", *["password"] * new_password]
    user.save(update_fields=changed if user.pk else None)
    if was_disabled or not (user.is_active and role):
        _end_logins(user)
    if new_password:
        unlock(user, by)
    user.groups.set([Group.objects.get_or_create(name=role.value)[0]] if role and role in GROUPS else [])
    user.xtimer_apps.set([*apps, *viewed])
    user.operated_apps.set([] if role is Role.VIEWER else apps)
    detail = ("new password\n" * new_password + audit.changes(before, _facts(user.pk))).strip()
    audit.log_outside_apps(by, clock.now(), "person.set", user.username, detail)
