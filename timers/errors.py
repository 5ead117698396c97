"""The ways in which a request can be refused. The API and the admin each word them in their own form."""

from collections.abc import Iterator
from contextlib import contextmanager

from timers.messages import Message as _

# Names that refusals take as values. Each is its own id, as in `_(ticket.state)`.
_NAMES = (
    *(_("pending"), _("running"), _("waiting"), _("succeeded"), _("failed"), _("skipped"), _("cancelled")),
    *(_("calendar"), _("throttle"), _("endpoint"), _("labels"), _("headers"), _("manual"), _("fixed_delay")),
    *(_("on_success"), _("on_failure"), _("loopback"), _("private"), _("public")),
)


class Refusal(Exception):
    def __init__(self, detail: str, attr: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.attr = attr


class Invalid(Refusal):
    """The input is wrong; `attr` names the field, such as `schedule.cron`."""


class Conflict(Refusal):
    """The input is fine, but not in the present state."""


class Outdated(Refusal):
    """The request was to hold only for a state that has passed."""


class NotFound(Refusal):
    pass


class Busy(Refusal):
    """Others are in the way for now. The same request may succeed in a moment."""


class Moving(Refusal):
    """The app is on its way to another database. The same request will succeed once it is there."""


class InvalidBatch(Exception):
    """Everything that is wrong in a batch, by each timer's position in it."""

    def __init__(self, problems: dict[int, Invalid], field: str = "put") -> None:
        super().__init__(problems)
        self.problems, self.field = problems, field


@contextmanager
def inside(field: str) -> Iterator[None]:
    """Report what is invalid as part of `field`."""
    try:
        yield
    except Invalid as error:
        raise Invalid(error.detail, f"{field}.{error.attr}" if error.attr else field) from None
