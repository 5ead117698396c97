"""How many calls a lane has shown that it can finish, as TCP learns how much a path can carry."""

from dataclasses import dataclass


@dataclass
class Window:
    largest: int
    size: int = 1

    def answered(self) -> None:
        self.size = min(self.size + 1, self.largest)

    def stayed_silent(self) -> None:
        self.size = max(self.size // 2, 1)
