from collections.abc import Iterable


class CommandError(Exception):
    """Ends the command with a message for the person who ran it."""


class FileError(Exception):
    """Mistakes in the file being read, each with its line."""

    def __init__(self, mistakes: Iterable[tuple[int, str]]) -> None:
        self.mistakes = sorted(set(mistakes))
        super().__init__(self.mistakes)

    @classmethod
    def at(cls, line: int, message: str) -> "FileError":
        return cls([(line, message)])


class CannotImport(Exception):
    """Why one crontab line or beat task has no timer that does the same."""
