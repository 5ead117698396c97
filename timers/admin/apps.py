from django.apps import AppConfig
from django.contrib.admin import apps


class ConsoleConfig(AppConfig):
    name = "timers.admin"
    label = "console"


class AdminConfig(apps.SimpleAdminConfig):
    """Without autodiscovery: the stock pages of beat would let a person schedule any Celery task."""

    default_site = "timers.admin.site.Console"
