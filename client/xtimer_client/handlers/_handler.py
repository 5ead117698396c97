"""One handler, and how its arguments travel."""

import inspect
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, get_type_hints

import msgspec

from .._values import name_of
from ..definitions import Duration, Name, TimerOptions
from ..errors import XtimerError
from ._alarms import Alarm, P

if TYPE_CHECKING:
    from ._registry import Handlers

Json = dict[str, Any]


class HandlerOptions(TimerOptions, total=False):
    timeout: Duration
    complete_within: Duration


class Handler(Generic[P]):
    """Calling it calls the function, here and now."""

    def __init__(
        self, owner: "Handlers", endpoint: str, name: str, function: Callable[P, Any], options: HandlerOptions
    ) -> None:
        if not name or ":" in name or "/" in name:
            raise XtimerError(f"A handler's name is not empty, and has no ':' or '/': {name!r}.")
        if unknown := options.keys() - HandlerOptions.__annotations__.keys():
            raise XtimerError(f"{name}: there is no option {min(unknown)!r}.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise XtimerError(f"{name}: a handler cannot yield, as calling it would run none of its body.")
        update_wrapper(self, function)
        self.owner, self.endpoint, self.name = owner, endpoint, name
        self.function, self.options, self._signature = function, options, inspect.signature(function)
        for each in self._signature.parameters.values():
            if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
                raise XtimerError(f"{name}: arguments travel by name, and {each} takes none.")

    def __call__(self, *args: P.args, **named: P.kwargs) -> Any:
        return self.function(*args, **named)

    def key(self, key: Name) -> Alarm[P]:
        """This handler's timer for an order, a user or the like."""
        if not (text := name_of(key)):
            raise XtimerError(f"{self.name}: the key is empty.")
        return Alarm(self, f"{self.name}:{text}")

    def fields(self, /, *args: Any, **named: Any) -> Json:
        """A timer that calls it, but for its name and schedule."""
        try:
            self._signature.bind(*args, **named)
            sent = msgspec.to_builtins(dict(zip(self._signature.parameters, args, strict=False)) | named)
        except TypeError as error:
            raise XtimerError(f"{self.name}: {error}.") from None
        self.arguments(msgspec.json.decode(msgspec.json.encode(sent)))  # now, rather than when it is due
        fields: Json = dict(self.options)
        limits: Json = {key: fields.pop(key) for key in ("timeout", "complete_within") if key in fields}
        body = {"handler": self.name, "args": sent}
        fields["target"] = {"endpoint": self.endpoint, "json": body, **limits}
        return fields

    def arguments(self, sent: Json) -> Json:
        """What came as JSON, as the types that the function declares."""
        try:
            self._signature.bind(**sent)
        except TypeError as error:
            raise XtimerError(f"{self.name}: {error}.") from None
        return {name: self._convert(name, value) for name, value in sent.items()}

    def _convert(self, name: str, value: Any) -> Any:
        try:
            converted = msgspec.convert(value, self._types.get(name, Any), str_keys=True)
        except msgspec.ValidationError as error:
            raise XtimerError(f"{self.name}: {name}: {error}.") from None
        if type(value) is int and type(converted) is float and converted != value:
            raise XtimerError(f"{self.name}: {name}: a float would round this integer.")
        return converted

    @cached_property
    def _types(self) -> Json:
        """Not read at once, since an annotation may name a class that comes further down."""
        return get_type_hints(self.function, include_extras=True)
