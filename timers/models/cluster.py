"""Which processes are alive, and which of them does what."""

from django.db import models

from timers.models.fields import AsciiText, ExactText, Instant, JsonText

NODE_NAME_LENGTH = 56


class Node(models.Model):
    name = ExactText(max_length=NODE_NAME_LENGTH, primary_key=True)
    role = AsciiText(max_length=10)
    # The [address, port] pairs that it listens on, which no callback may reach.
    endpoints = JsonText()
    started_at = Instant()
    alive_until = Instant()
    # The stages that no work passes through in this process, with spaces between them.
    stuck = AsciiText(max_length=100, db_default="")
    # When a worker last set out to renew all its claims, and did.
    renewed_at = Instant(null=True)
    # Stands for the names of the databases that it was started with.
    databases = AsciiText(max_length=8, db_default="")

    def __str__(self) -> str:
        return self.name


class Uptime(models.Model):
    """A span of time in which a web process served the API without a break."""

    node = ExactText(max_length=NODE_NAME_LENGTH)
    since = Instant()
    until = Instant()

    class Meta:
        # Renewing the latest, judging a long job's silence, and retention.
        indexes = [models.Index(fields=["until"], name="uptime_by_end")]

    def __str__(self) -> str:
        return f"{self.node} {self.since}"


class Lease(models.Model):
    name = AsciiText(max_length=20, primary_key=True)
    holder = ExactText(max_length=NODE_NAME_LENGTH)
    expires_at = Instant()

    def __str__(self) -> str:
        return self.name


class Marker(models.Model):
    """A fact about the whole installation, such as the zone data that its next times were computed with."""

    name = AsciiText(max_length=40, primary_key=True)
    value = models.TextField()

    def __str__(self) -> str:
        return self.name
