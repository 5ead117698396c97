"""Runs the Django examples of docs/receiving.md and client.md, with the recipes' shop and on the fake.

It is a process of its own, because it needs tables and real commits. test_recipes.py starts it.
"""

import sys
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import uuid4

import django
import pytest
from django.conf import settings
from django.db import IntegrityError, connection, models, transaction
from django.http import HttpResponse
from django.test import Client
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from xtimer_client import Unreachable
from xtimer_client.testing import FakeXtimer

from tests.handlers.services import FILES, SOURCE, blocks

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
)
django.setup()


class Order(models.Model):
    id = models.UUIDField(primary_key=True)
    status = models.TextField()
    pay_by = models.DateTimeField(null=True)
    has_timer = models.BooleanField(default=False)

    class Meta:
        app_label = "shop"


class HandledCallback(models.Model):
    id = models.TextField(primary_key=True)

    class Meta:
        app_label = "shop"


with connection.schema_editor() as editor:
    editor.create_model(Order)
    editor.create_model(HandledCallback)

page = {"Order": Order, "HandledCallback": HandledCallback, "settings": settings, "client": Client()}
page |= {"transaction": transaction, "csrf_exempt": csrf_exempt, "HttpResponse": HttpResponse}
page["__name__"] = "shop"  # Django asks a view for its module
exec("".join(blocks((SOURCE / "docs/receiving.md").read_text(), "python")), page)
urlpatterns = [path("cancel", page["receive"])]
sys.modules["myapp"] = Mock(orders=SimpleNamespace(**page))
exec(FILES["shop.py"], page)
page["FakeXtimer"] = FakeXtimer
exec(blocks((SOURCE / "docs/client.md").read_text(), "python")[-1], page)
shop = SimpleNamespace(**page)
xtimer = shop.xtimer
xtimer.attach(shop.timers)


def status(order_id):
    return Order.objects.get(pk=order_id).status


paid, unpaid, rolled_back, paid_in_an_outage, late, plain = (uuid4() for _ in range(6))
for order in (paid, unpaid, paid_in_an_outage):
    shop.place(order)
with suppress(KeyError), transaction.atomic():
    shop.place(rolled_back)
    raise KeyError
assert shop.pay(paid) == "cancelled"

xtimer.down = True
with pytest.raises(Unreachable):
    shop.pay(paid_in_an_outage)
with pytest.raises(Unreachable):
    shop.place(uuid4())
Order.objects.create(pk=late, status="unpaid", pay_by=xtimer.now + timedelta(minutes=15))
assert Order.objects.count() == 4
xtimer.down = False

assert len(xtimer.advance("20m")) == 3
assert [*map(status, (paid, paid_in_an_outage, unpaid))] == ["paid", "paid", "cancelled"]
with pytest.raises(ValueError, match="cannot be paid"):
    shop.pay(unpaid)
with pytest.raises(IntegrityError):  # as a checkout that had stalled would
    shop.insert(rolled_back)

shop.set_missing_timers()
assert (len(xtimer.advance()), status(late)) == (1, "cancelled")

shop.insert(plain)
target = {"url": "http://shop/cancel", "json": {"order": plain}}
shop.timers.client.create("plain", schedule={"after": 0}, target=target)
[call] = xtimer.advance()
assert status(plain) == "cancelled"
Order.objects.filter(pk=plain).update(status="unpaid")
assert (xtimer.receiver(call), status(plain)) == (204, "unpaid")
assert Client().post("/cancel").status_code == 401
