"""In a timer file, `${NAME}` is an environment variable, `$${` a literal `${`, and any other `$` text."""

import re
from collections.abc import Mapping
from typing import Any

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)\})?", re.ASCII)


def expand(text: str, environ: Mapping[str, str], used: dict[str, str]) -> str:
    """Fill in the variables, and record them in `used`."""

    def value(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not (name := match["name"]):
            raise ValueError("write a variable as ${NAME}, or $${ for a literal ${")
        # CI systems hand over a missing secret as an empty variable.
        if not environ.get(name):
            raise ValueError(f"the environment variable {name} is not set, or is empty")
        used[name] = environ[name]
        return environ[name]

    return _REFERENCE.sub(value, text)


def escape(value: Any) -> Any:
    """The value as a file must spell it for `expand` to give it back."""
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
