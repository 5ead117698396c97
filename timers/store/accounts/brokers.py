"""The servers that the operator lets apps send messages to."""

from collections.abc import Iterable

from timers.definition.brokers import BrokerAddress
from timers.errors import Invalid, NotFound
from timers.messages import Message as _
from timers.models import App, Broker
from timers.sealing import WrongSecretKey, seal, unseal
from timers.store import audit, clock, sql


def _facts(broker: Broker) -> dict[str, object]:
    if broker.pk is None:
        return {}
    return {"url": str(address_of(broker)), "apps": sorted(broker.apps.values_list("name", flat=True))}


@sql.transaction
def set_broker(name: str, url: str | None, apps: Iterable[App] | None, by: str) -> Broker:
    """Create or change a broker. None keeps the URL, or the apps that it is granted to."""
    broker = Broker.objects.select_for_update().filter(name=name).first() or Broker(name=name)
    try:
        before, old_url = _facts(broker), unseal(broker.url)
    except WrongSecretKey:  # setting the URL again is how that is mended
        before, old_url = {}, ""
    if url is not None:
        BrokerAddress.parse(url).require_client()
        broker.url = seal(url.strip())
    elif broker.pk is None:
        raise Invalid(_("A new broker needs a URL."), "url")
    broker.save()
    if apps is not None:
        broker.apps.set(apps)
    after = _facts(broker)
    # The URL may differ in its password alone.
    changed = {"url": old_url != unseal(broker.url), "apps": before.get("apps") != after["apps"]}
    detail = audit.changes(before, after, [(field,) for field in changed if changed[field]])
    audit.log_outside_apps(by, clock.now(), "broker.set", name, detail)
    return broker


@sql.transaction
def delete_broker(name: str, by: str) -> None:
    """Timers that name it stay. Their attempts fail, as they do when a grant is withdrawn."""
    if not Broker.objects.filter(name=name).delete()[0]:
        raise NotFound(_("There is no broker named '{}'.").format(name[:200]))
    audit.log_outside_apps(by, clock.now(), "broker.delete", name)


def address_of(broker: Broker) -> BrokerAddress:
    """Its `str` has no password."""
    return BrokerAddress.parse(unseal(broker.url))


def granted(app_name: str) -> dict[str, BrokerAddress]:
    return {broker.name: address_of(broker) for broker in Broker.objects.filter(apps__name=app_name)}
