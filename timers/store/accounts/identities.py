"""The people of the provider of single sign-on, whose groups there give their roles."""

import hashlib
from collections.abc import Collection

from django.contrib.auth.models import User

from timers.models import App, Identity
from timers.store import sql
from timers.store.accounts import people
from timers.store.accounts.people import Grants, Role

BY = "single sign-on"


def _grants(groups: Collection[str]) -> Grants:
    named = {group.removeprefix("/") for group in groups}
    if "xtimer:superuser" in named:
        return Grants(Role.SUPERUSER, set(), set())
    apps = App.objects.filter(removed_at=None).only("name")
    operated, viewed = ({app for app in apps if f"xtimer:{app}:{role}" in named} for role in people.GROUPS)
    if operated:
        return Grants(Role.OPERATOR, operated, viewed - operated)
    return Grants(Role.VIEWER if viewed else None, viewed, set())


def _newcomer(name: str, digest: str) -> User:
    user = User(username=people.PROVIDED + "".join(filter(str.isprintable, name)).strip()[:100])
    # The database may hold more names to be the same, such as those that differ by an accent.
    if people.namesake(user.username, user) or User.objects.filter(username=user.username).exists():
        user.username += f"#{digest[:8]}"
    user.set_unusable_password()
    return user


@sql.transaction
def admit(issuer: str, subject: str, name: str, groups: Collection[str]) -> User | None:
    """Stores what the provider has just said. None if that leaves them no role."""
    digest = hashlib.sha256(f"{issuer} {subject}".encode()).hexdigest()
    known = Identity.objects.filter(digest=digest).first()
    role, apps, viewed = grants = _grants(groups)
    user = User.objects.select_for_update().get(pk=known.user_id) if known else _newcomer(name, digest)
    if grants != people.grants_of(user):
        people.save(user, role, apps, BY, False, viewed)
    if role and not known:
        Identity.objects.create(user=user, digest=digest)
    return user if role else None
