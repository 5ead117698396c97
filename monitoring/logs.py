"""The two log formats. In both, nothing that a user wrote can begin a line."""

import json
import logging
from datetime import UTC, datetime

CONTEXT = ("app", "timer", "execution")


def one_line(text: object) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def _fields(record: logging.LogRecord) -> dict[str, str]:
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    return {
        "time": time.replace("+00:00", "Z"),
        "level": record.levelname,
        "logger": record.name,
        "message": record.getMessage(),
        **{name: str(getattr(record, name)) for name in CONTEXT if hasattr(record, name)},
    }


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        context = [
            f"{name}={json.dumps(fields[name], ensure_ascii=False)}" for name in CONTEXT if name in fields
        ]
        line = " ".join([fields["time"], fields["level"], fields["message"], *context])
        traceback = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n    ".join(each if each.isprintable() else one_line(each) for each in [line, *traceback])


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        traceback = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(_fields(record) | traceback)
