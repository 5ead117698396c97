"""Checking and changing the key that stored secrets are encrypted with."""

from typing import Any

from django.apps import apps

from timers.models import App
from timers.models.fields import Sealed
from timers.sealing import seal, unseal
from timers.store import sql

BATCH = 500


def check() -> None:
    """Raises WrongSecretKey. Every secret belongs with an app, so the apps' own stand for all."""
    for sealed in App.objects.exclude(signing_secrets="").values_list("signing_secrets", flat=True)[:BATCH]:
        unseal(sealed)


def sealed_columns() -> list[tuple[Any, str]]:
    """Each with its model. They are found by type, so that a new one is not missed."""
    # Apps go last: if resealing is cut short, `check` still notices that the old key is needed.
    models = sorted(apps.get_models(), key=lambda model: model is App)
    return [(m, field.name) for m in models for field in m._meta.concrete_fields if isinstance(field, Sealed)]


def reseal_all() -> int:
    """Encrypt every secret with the current key, while xtimer runs. Returns how many there are."""
    count = 0
    for model, name in sealed_columns():
        for ids in sql.id_batches(model.objects.exclude(**{name: ""}), BATCH):
            _reseal(model, name, ids)
            count += len(ids)
    return count


@sql.transaction
def _reseal(model: Any, name: str, ids: list[int]) -> None:
    for pk, sealed in model.objects.select_for_update().filter(pk__in=ids).values_list("pk", name):
        model.objects.filter(pk=pk).update(**{name: seal(unseal(sealed))})
