"""The default database lists every app, with the people and brokers that it was granted.

An app's own database has all that its requests and calls need, so they go on while the default one is away.
"""

from timers.errors import Conflict, Moving, NotFound
from timers.messages import Message as _
from timers.models import ELSEWHERE, App, Broker, Home, Stay
from timers.store import availability, databases, ownership, sql
from timers.store.databases import DEFAULT


def listed(name: str) -> App:
    """Its row in the default database, which may be no more than its name."""
    for app in App.objects.using(DEFAULT).filter(name=name):
        return app
    raise NotFound(_("There is no app named '{}'.").format(name))


def trail(app_id: int) -> dict[str, Home | None]:
    """From the default database to the one that owns the app, or is about to. Each points to the next."""
    name, passed = DEFAULT, dict[str, Home | None]()
    while name not in passed:
        with databases.use(databases.named(name)):
            passed[name] = home = Home.objects.filter(pk=app_id).first()
        if home and home.state in ELSEWHERE:
            name = home.other
    return passed


def no_owner(app: App) -> Conflict:
    return Conflict(
        _(
            "No database owns '{}', so it does not fire. Restore a later backup of its database, or run "
            "'xtimer app recover {} DATABASE'."
        ).format(app, app)
    )


def find(name: str) -> App:
    """As its own database has it."""
    app = listed(name)
    if not databases.SEVERAL:
        return app
    passed = trail(app.pk)
    database, home = list(passed.items())[-1]
    if not home or home.state in ELSEWHERE:
        is_moving = any(each and each.state in (Stay.ARRIVING, Stay.READY) for each in passed.values())
        raise Moving(ownership.MOVING) if is_moving else no_owner(app)
    with databases.use(database):
        return App.objects.get(pk=app.pk)


def mirror_brokers() -> None:
    """Gives the database in use the brokers of the default one, with the grants of its apps."""
    if databases.current() == DEFAULT:
        return
    with databases.use(DEFAULT):
        brokers = list(Broker.objects.values_list("pk", "name", "url"))
        grants = list(Broker.apps.through.objects.values_list("broker", "app"))
    _replace_brokers(brokers, grants)


@sql.transaction
def _replace_brokers(brokers: list[tuple[int, str, str]], grants: list[tuple[int, int]]) -> None:
    known = set(App.objects.values_list("pk", flat=True))
    grants = [(broker, app) for broker, app in grants if app in known]
    stored = (
        Broker.objects.values_list("pk", "name", "url"),
        Broker.apps.through.objects.values_list("broker", "app"),
    )
    if [set(each) for each in stored] != [set(brokers), set(grants)]:
        Broker.objects.all().delete()
        sql.insert("timers_broker", ("id", "name", "url"), brokers)
        sql.insert("timers_broker_apps", ("broker_id", "app_id"), grants)


def share_brokers() -> list[str]:
    """Returns the databases that are away. Housekeeping brings them up to date."""
    return list(availability.ask_each(mirror_brokers, databases.NAMES[1:]).errors)


def strike_removed() -> None:
    """Tells the default database of the apps that were removed in the one in use."""
    removed = list(ownership.own_apps().exclude(removed_at=None))
    with databases.use(DEFAULT):
        still_listed = App.objects.filter(removed_at=None).in_bulk([app.pk for app in removed])
        for app in removed:
            if app.pk in still_listed:
                _strike(still_listed[app.pk], app)


@sql.transaction
def _strike(entry: App, app: App) -> None:
    App.objects.filter(pk=app.pk).update(name=app.name, removed_at=app.removed_at)
    entry.people.clear()
    entry.operators.clear()
    entry.brokers.clear()
