"""Alert addresses, which are apprise URLs. apprise is imported on first use, because it is large."""

import logging
from typing import Any

from timers.errors import Invalid

MAX_URL_LENGTH = 4096

# apprise logs URLs and answers, and those hold tokens.
logging.getLogger("apprise").disabled = True


def _service(url: str) -> Any:
    import apprise

    usable = len(url) <= MAX_URL_LENGTH and url.isprintable()
    return apprise.Apprise.instantiate(url) if usable else None


def check_url(url: str) -> None:
    """Raises Invalid, which does not quote the URL. Nothing is sent."""
    if _service(url.strip()) is None:
        raise Invalid(
            "Not an address that apprise can send to. Use a form such as mailtos://user:password@host, "
            "slack://A/B/C, dingtalk://token, feishu://token, wecombot://key or jsons://host/path.",
            "alert_urls",
        )
