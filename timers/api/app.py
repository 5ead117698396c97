"""The route /app."""

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from timers import timing
from timers.api.base import Reply, Route
from timers.store.accounts import apps


class AppSerializer(serializers.Serializer):
    name = serializers.CharField()
    retention = serializers.FloatField(help_text="The seconds for which a finished timer is kept.")


@extend_schema(tags=["app"], responses=AppSerializer)
class AppDetail(Route):
    @extend_schema(operation_id="get_app")
    def get(self, request: Request) -> Reply:
        """The app to which the key belongs."""
        kept = apps.own_retention(self.actor.app) or settings.RETENTION
        return Reply({"name": self.actor.app.name, "retention": timing.to_seconds(kept)})
