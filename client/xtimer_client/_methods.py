"""How a route, written once, becomes a method of each client, for Python and for type checkers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from inspect import getmembers_static, iscoroutinefunction
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, get_origin, overload

from ._exchange import Exchange, Listing, T

if TYPE_CHECKING:
    from . import AsyncClient, Client

P = ParamSpec("P")
R = TypeVar("R")
Awaited = Coroutine[Any, Any, T]


class Route(Generic[P, R]):
    def __init__(self, request: Callable[Concatenate[Any, P], R]) -> None:
        self.request = request

    if TYPE_CHECKING:

        @overload
        def __get__(self: Route[P, Exchange[T]], on: Client, _: type) -> Callable[P, T]: ...
        @overload
        def __get__(self: Route[P, Listing[T]], on: Client, _: type) -> Callable[P, Iterator[T]]: ...
        @overload
        def __get__(self: Route[P, Exchange[T]], on: AsyncClient, _: type) -> Callable[P, Awaited[T]]: ...
        @overload
        def __get__(
            self: Route[P, Listing[T]], on: AsyncClient, _: type
        ) -> Callable[P, AsyncIterator[T]]: ...
        @overload
        def __get__(self, on: None, _: type) -> Callable[..., Any]: ...
        def __get__(self, on: Any, _: type) -> Any: ...


def with_methods(client: type[T]) -> type[T]:
    """Puts a real function in the place of each route, as `help` and mocks expect."""
    for name, route in getmembers_static(client, lambda member: isinstance(member, Route)):
        setattr(client, name, _method(client, route.request))
    return client


def _method(client: Any, request: Callable[..., Any]) -> Callable[..., Any]:
    send = client._list if get_origin(request.__annotations__["return"]) is Listing else client._send

    def method(*args: Any, **options: Any) -> Any:
        return send(args[0], request(*args, **options))

    async def awaited(*args: Any, **options: Any) -> Any:
        return await method(*args, **options)

    return wraps(request)(awaited if iscoroutinefunction(send) else method)
