"""What differs between two definitions, field by field."""

import json
from collections.abc import Iterator
from typing import Any

Path = tuple[str, ...]


def _same(old: Any, new: Any) -> bool:
    # Python holds 1 and True equal; a receiver does not.
    return old == new and json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True)


def changed_paths(old: Any, new: Any, path: Path = ()) -> Iterator[Path]:
    if _same(old, new):
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield path
        return
    for key in {**old, **new}:
        if key in old and key in new:
            yield from changed_paths(old[key], new[key], (*path, key))
        else:
            yield (*path, key)


def value_at(value: Any, path: Path) -> Any:
    """Stops early at a mask that stands for a whole object."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else value
    return value
