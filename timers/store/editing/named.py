"""Finding and deleting what an app's timers refer to by name."""

from typing import Any, TypeVar

from timers.errors import Conflict, NotFound
from timers.messages import Message as _
from timers.models import App, Calendar, Throttle
from timers.models.app import NamedInApp
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import names

Named = TypeVar("Named", bound=NamedInApp)


def get(model: type[Named], app: App, name: str, lock: bool = False) -> Named:
    if lock:  # through the index in which those who are about to use it hold their locks
        names.fetch(str(model._meta.model_name), "id", [(app.pk, name)], sql.for_update())
    for row in model._default_manager.filter(app=app, name=name):
        return row
    raise NotFound(_("There is no {} named '{}'.").format(_(str(model._meta.verbose_name)), name[:200]))


@sql.transaction
def delete(model: type[Calendar] | type[Throttle], actor: Actor, name: str) -> None:
    row: Any = get(model, actor.app, name, lock=True)
    if users := list(row.timers.values_list("name", flat=True)[:3]):
        kind = _(str(model._meta.verbose_name))
        raise Conflict(_("Timers still use this {}, such as: {}.").format(kind, ", ".join(users)))
    row.delete()
    audit.log(actor, clock.now(), f"{model._meta.model_name}.delete", name)
