"""Time zones by name, from the tzdata package so that every node reads the same rules."""

import re
import struct
import unicodedata
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from io import BytesIO
from zoneinfo import ZoneInfo

from tzlocal.windows_tz import win_tz

from timers.messages import Message as _

from .errors import TimingError, shown

_HOW = _("Name a place, such as Asia/Shanghai, Europe/London or America/Chicago, or write UTC.")
# tzdata has a few of these (EST, CET), but EST there ignores the summer time that most people mean by it.
_ABBREVIATION = re.compile(r"(?!gmt|uct|egypt)[a-z]{1,4}t|msk")
_OFFSET = re.compile(r"(?:utc|gmt)?_?([-+])_?([0-9]{1,2})(?::?([0-5][0-9]))?")
_OTHER_NAMES = {
    "z": "UTC",
    **dict.fromkeys(("协调世界时", "世界标准时间", "格林尼治标准时间"), "UTC"),
    **dict.fromkeys(("北京时间", "北京時間", "中国标准时间", "中国时间", "beijing_time"), "Asia/Shanghai"),
    **dict.fromkeys(("香港时间", "香港時間"), "Asia/Hong_Kong"),
    **dict.fromkeys(("台北时间", "台北時間"), "Asia/Taipei"),
    **dict.fromkeys(("东八区", "东8区"), "UTC+08:00"),
    **{"_".join(name.lower().split()): zone for name, zone in win_tz.items()},
}
_PLACES_WITHOUT_A_ZONE = {"beijing": "Asia/Shanghai", "china": "Asia/Shanghai", "delhi": "Asia/Kolkata"}


def find_zone(name: object) -> ZoneInfo:
    if not isinstance(name, str) or len(name) > 100:
        raise TimingError(_("{} is not a time zone. {}").format(shown(name), _HOW))
    return _find(name)


def is_offset(name: str) -> bool:
    return bool(_OFFSET.fullmatch(_key(name)))


def _key(name: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", name).replace("\u2212", "-").lower().split())


@lru_cache(maxsize=1024)
def _find(name: str) -> ZoneInfo:
    key = _key(name)
    if key in _names():
        return _load(_names()[key])
    if offset := _OFFSET.fullmatch(key):
        minutes = int(f"{offset[1]}{int(offset[2]) * 60 + int(offset[3] or 0)}")
        if not -12 * 60 <= minutes <= 14 * 60:
            raise TimingError(
                _("{} is not an offset from UTC-12:00 to UTC+14:00. {}").format(shown(name), _HOW)
            )
        return _fixed(minutes) if minutes else _load("UTC")
    if key in _OTHER_NAMES:
        return _find(_OTHER_NAMES[key])
    if _ABBREVIATION.fullmatch(key):
        raise TimingError(
            _("{} is ambiguous: places share such abbreviations and differ in summer time. {}").format(
                shown(name), _HOW
            )
        )
    nearest = _nearest(key)
    advice = _("Did you mean {}?").format(_("{} or {}").between(nearest)) if nearest else _HOW
    raise TimingError(_("Unknown time zone {}. {}").format(shown(name), advice))


@cache
def _names() -> dict[str, str]:
    names = files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    return {name.lower(): name for name in names if not _ABBREVIATION.fullmatch(name.lower())}


@cache
def _load(name: str) -> ZoneInfo:
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, key=name)


@cache
def _fixed(minutes: int) -> ZoneInfo:
    """tzdata has whole hours only, with their signs reversed. This is a TZif file with one offset."""
    name = f"UTC{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    rules = struct.pack(">4s16x6llBB10s", b"TZif", 0, 0, 0, 0, 1, 10, minutes * 60, 0, 0, name.encode())
    return ZoneInfo.from_file(BytesIO(rules), key=name)


def _nearest(key: str) -> list[str]:
    cities = {lower.rpartition("/")[2]: name for lower, name in _names().items()} | _PLACES_WITHOUT_A_ZONE
    by_city = get_close_matches(key.rpartition("/")[2], cities, cutoff=0.75)
    return [cities[city] for city in by_city] or [_names()[near] for near in get_close_matches(key, _names())]
