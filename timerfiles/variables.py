"""In a file, `${NAME}` and `${NAME:-default}` are environment variables, and `$${` is a literal `${`."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "********"  # how the service shows a secret. Sent back, it keeps the stored one
STAND_IN = "unset"
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?", re.ASCII)


def expand(text: str, environ: Mapping[str, str], used: dict[str, str], unset: set[str] | None = None) -> str:
    """Fill in the variables, and record them in `used`. Given `unset`, a missing one is no mistake."""

    def value(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not (name := match["name"]):
            raise ValueError("write a variable as ${NAME} or ${NAME:-default}, or $${ for a literal ${")
        # CI systems hand over a missing secret as an empty variable.
        if environ.get(name):
            used[name] = environ[name]
            return environ[name]
        # The mask keeps a stored secret, and what is new or has moved has none.
        if match["default"] is not None and (unset is None or match["default"] != MASK):
            return match["default"]
        if unset is None:
            raise ValueError(f"the environment variable {name} is not set, or is empty")
        unset.add(name)
        return STAND_IN

    return _REFERENCE.sub(value, text)


def escape(value: Any) -> Any:
    """The value as a file must spell it for `expand` to give it back."""
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
