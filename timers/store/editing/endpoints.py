"""Endpoints. Timers hold only an endpoint's name and workers read the rest, so a change writes one row."""

import json

from timers.definition import endpoints
from timers.definition.changes import changed_paths
from timers.definition.endpoints import Settings
from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import Endpoint, FormerEndpoint, Timer
from timers.models.app import HOST_LENGTH
from timers.models.fields import to_json
from timers.sealing import seal, unseal
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import holds, named
from timers.store.queries.timers import TimerSelection


def settings_of(row: Endpoint) -> Settings:
    """With its secrets."""
    return json.loads(unseal(row.settings))


def _keep_former(row: Endpoint) -> None:
    FormerEndpoint.objects.create(
        app_id=row.app_id, name=row.name, replaced_at=clock.now(), masked=row.masked
    )


@sql.transaction
def put(actor: Actor, name: str, given: Settings) -> tuple[Endpoint, bool]:
    """Returns the endpoint, and whether it is new."""
    # Locked by id, so as not to wait for editors of timers, who hold their locks in the index of names.
    ids = list(Endpoint.objects.filter(app=actor.app, name=name).values_list("pk", flat=True))
    row = Endpoint.objects.select_for_update().filter(pk__in=ids).first()
    row = row or Endpoint(app=actor.app, name=name)
    stored = settings_of(row) if row.pk else None
    wanted = endpoints.unmask(given, stored, actor.app)
    if wanted != stored:
        before, former_host = row.masked, row.host
        if stored:
            _keep_former(row)
        row.settings, row.masked = seal(to_json(wanted)), endpoints.mask(wanted)
        row.host = endpoints.host_of(wanted)[:HOST_LENGTH]
        row.save(update_fields=["settings", "masked", "host"] if stored else None)
        if stored and row.host != former_host:
            holds.follow_endpoint(actor.app, former_host)
        changed = audit.changes(before, row.masked, list(changed_paths(stored, wanted))) if stored else ""
        audit.log(actor, clock.now(), "endpoint.set", name, changed)
    return row, stored is None


@sql.transaction
def delete(actor: Actor, name: str) -> None:
    row = named.get(Endpoint, actor.app, name, lock=True)
    # An index of its own would slow the creation of every timer, so this walks through the app's.
    for ids in TimerSelection([actor.app.pk], endpoint=name).in_name_order().in_steps(3):
        users = Timer.objects.filter(pk__in=ids).order_by("name").values_list("name", flat=True)
        raise Conflict(_("Timers still use this endpoint, such as: {}.").format(", ".join(users)))
    _keep_former(row)
    row.delete()
    audit.log(actor, clock.now(), "endpoint.delete", name)
