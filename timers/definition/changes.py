"""What differs between two definitions, field by field."""

from collections.abc import Iterator
from typing import Any

Path = tuple[str, ...]


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return not any(changed_paths(old, new))
    return type(old) is type(new) and old == new  # Python holds 1 and True equal; a receiver does not


def changed_paths(old: dict[str, Any], new: dict[str, Any], path: Path = ()) -> Iterator[Path]:
    for key in {**old, **new}:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from changed_paths(old[key], new[key], (*path, key))
        elif key not in old or key not in new or not _same(old[key], new[key]):
            yield (*path, key)


def value_at(value: Any, path: Path) -> Any:
    """Stops early at a mask that stands for a whole object."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else value
    return value
