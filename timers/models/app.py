"""A calling service, and what it owns besides timers."""

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, models

from timers.models.fields import AsciiText, ExactText, Instant, JsonText, Sealed

NAME_LENGTH = 200
HOST_LENGTH = 120
# With an endpoint's name after it, this is the `host` of the timers that use the endpoint.
ENDPOINT_HOST = "endpoint:"
# Destinations that begin so go on with a name, whose letter case counts.
BY_NAME = (ENDPOINT_HOST, "broker:")
ENDPOINT_NAME_LENGTH = 100


class App(models.Model):
    name = ExactText(max_length=NAME_LENGTH, unique=True)
    # One secret, or two separated by a space during a rotation, the newest first.
    signing_secrets = Sealed()
    # One apprise URL a line.
    alert_urls = Sealed(blank=True, default="")
    max_timers = models.PositiveIntegerField(null=True, blank=True)
    max_requests_per_second = models.PositiveIntegerField(null=True, blank=True)
    # In milliseconds, in place of the installation's.
    retention = models.BigIntegerField(null=True, blank=True)
    # The time up to which the request allowance is spent.
    requests_spent_until = models.FloatField(default=0)
    # Under `max_timers`: its unfinished timers when they were last counted, and those that were set since.
    timers_at_most = models.BigIntegerField(null=True, blank=True)
    people = models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="xtimer_apps")
    # Those of its people who may change it. The others are its viewers.
    operators = models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="operated_apps")
    created_at = Instant()
    # A removed app keeps its row, under another name.
    removed_at = Instant(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def database(self) -> str:
        """The one that this row was read from."""
        return self._state.db or DEFAULT_DB_ALIAS


class Identity(models.Model):
    """Who a person is at the provider of single sign-on."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE)
    # Of the issuer and the subject, which together are too long for an index.
    digest = AsciiText(max_length=64, unique=True)


class ApiKey(models.Model):
    app = models.ForeignKey(App, models.CASCADE, related_name="keys")
    digest = AsciiText(max_length=64, unique=True)
    # The key's first characters, to tell keys apart in the admin and the audit log.
    prefix = AsciiText(max_length=16)
    label = models.CharField(max_length=100, blank=True)
    created_at = Instant()
    revoked_at = Instant(null=True)

    def __str__(self) -> str:
        return f"{self.prefix}… ({self.label})" if self.label else f"{self.prefix}…"


class NamedInApp(models.Model):
    app = models.ForeignKey(App, models.CASCADE)
    name = ExactText(max_length=NAME_LENGTH)

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["app", "name"], name="%(class)s_name")]

    def __str__(self) -> str:
        return self.name


class Calendar(NamedInApp):
    # As `timing.clean_calendar` returns it.
    days = JsonText()


class Throttle(NamedInApp):
    per_second = models.FloatField(null=True, blank=True)
    max_in_flight = models.PositiveIntegerField(null=True, blank=True)
    paused = models.BooleanField(default=False)
    # When `per_second` next allows a call, in Unix milliseconds with a fraction.
    next_start_at = models.FloatField(default=0)


class Endpoint(NamedInApp):
    """A receiver's address and credentials, which targets use by name."""

    settings = Sealed()
    # Derived from `settings`, for replies and filters.
    masked = JsonText()
    host = ExactText(max_length=HOST_LENGTH)


class Broker(models.Model):
    """A server that the operator lets some apps send messages to."""

    name = ExactText(max_length=NAME_LENGTH, unique=True)
    url = Sealed()
    apps = models.ManyToManyField(App, blank=True, related_name="brokers")

    def __str__(self) -> str:
        return self.name
