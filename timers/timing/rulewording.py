"""Recurrence rules in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .cron import Cron
from .durations import DAY
from .rulefields import CLOCK_UNITS, FREQUENCIES, Pattern
from .rules import Rule
from .wording import CHINESE, ENGLISH, Wording

_MOST_EXCEPTIONS_LISTED = 3


class Counted(NamedTuple):
    from_start: str
    from_end: str
    last: str


@dataclass(frozen=True)
class RuleWording:
    """One language's phrases, as format strings, beside those that cron has too."""

    words: Wording
    units: str  # in the order of FREQUENCIES
    every: tuple[str, str]
    weeks: Counted
    month_days: Counted
    year_days: Counted
    in_weeks: str
    of_the_month: str
    of_the_year: str
    positions: str
    times: tuple[str, str]
    but: str
    but_many: str

    def rule(self, rule: Rule) -> str:
        words, pattern = self.words, rule.pattern
        unit = self.units.split()[FREQUENCIES.index(pattern.frequency)]
        parts = [self.every[pattern.interval > 1].format(count=pattern.interval, unit=unit)]
        parts += self._days(pattern) + self._times(pattern)
        if pattern.positions:
            parts.append(self.positions.format(words.listed(list(map(words.nth, pattern.positions))), unit))
        if pattern.most:
            parts.append(self.times[pattern.most > 1].format(pattern.most))
        if until := pattern.until:
            parts.append(words.end.format(until.readable))
        if len(rule.excluded) > _MOST_EXCEPTIONS_LISTED:
            parts.append(self.but_many.format(len(rule.excluded)))
        elif rule.excluded:
            parts.append(self.but.format(words.listed([stamp.readable for stamp in rule.excluded])))
        return words.comma.join(parts)

    def _days(self, pattern: Pattern) -> list[str]:
        words, days, parts = self.words, pattern.days, []
        if days.months or pattern.lacks_month:
            parts.append(words.months(days.months or range(1, 13)))
        if days.weeks:
            parts.append(self.in_weeks.format(self._numbers(days.weeks, self.weeks)))
        picks = [
            whole.format(self._numbers(numbers, phrase))
            for numbers, phrase, whole in (
                (days.year_days, self.year_days, self.of_the_year),
                (days.month_days, self.month_days, self.of_the_month),
            )
            if numbers
        ]
        if days.weekdays:
            picks.append(self._weekdays(pattern))
        if len(picks) > 1:
            return [*parts, words.both_days.format(words.listed(picks[:-1]), picks[-1])]
        return parts + [words.on.format(pick) for pick in picks]

    def _weekdays(self, pattern: Pattern) -> str:
        words, days = self.words, pattern.days
        names = words.weekday_names.split()
        plain = words.ranges([day for day, nth in days.weekdays if not nth], names.__getitem__)
        numbered = [words.nth_weekday.format(words.nth(nth), names[day]) for day, nth in days.weekdays if nth]
        whole = self.of_the_month if pattern.frequency == "MONTHLY" or days.months else self.of_the_year
        return words.listed([plain, whole.format(words.listed(numbered))] if numbered else [plain])

    def _times(self, pattern: Pattern) -> list[str]:
        clock = pattern.seconds, pattern.minutes, pattern.hours
        if CLOCK_UNITS.get(pattern.frequency, DAY) == DAY:
            return self.words.times(Cron(*clock, (), (), (), (), False, False))
        fields = list(zip(self.words.clock, clock, strict=True))[pattern.seconds == (0,) :]
        return [field.at.format(self.words.ranges(values)) for field, values in reversed(fields) if values]

    def _numbers(self, numbers: Sequence[int], phrases: Counted) -> str:
        words = self.words
        forwards = words.ranges([number for number in numbers if number > 0])
        backwards = words.ranges([-number for number in reversed(numbers) if number < 0])
        from_end = phrases.last if backwards == "1" else backwards and phrases.from_end.format(backwards)
        return words.listed([forwards and phrases.from_start.format(forwards), from_end])


_ENGLISH_DAYS = Counted("day {}", "day {} from the end", "the last day")
_ENGLISH = RuleWording(
    words=ENGLISH,
    units="year month week day hour minute second",
    every=("every {unit}", "every {count} {unit}s"),
    weeks=Counted("week {}", "week {} from the end", "the last week"),
    month_days=_ENGLISH_DAYS,
    year_days=_ENGLISH_DAYS,
    in_weeks="in {}",
    of_the_month="{} of the month",
    of_the_year="{} of the year",
    positions="only the {} of these times in each {}",
    times=("once", "{} times"),
    but="except {}",
    but_many="with {} exceptions",
)

_CHINESE = RuleWording(
    words=CHINESE,
    units="年 个月 周 天 小时 分钟 秒",
    every=("每{unit}", "每{count}{unit}"),
    weeks=Counted("第{}周", "倒数第{}周", "最后一周"),
    month_days=Counted("{}日", "倒数第{}天", "最后一天"),
    year_days=Counted("第{}天", "倒数第{}天", "最后一天"),
    in_weeks="当年{}",
    of_the_month="当月{}",
    of_the_year="当年{}",
    positions="每{1}只取这些时间中的{0}",
    times=("共1次", "共{}次"),
    but="{} 除外",
    but_many="另有{}个例外",
)


def rule_in_words(rule: Rule, words: Wording) -> str:
    return (_CHINESE if words is CHINESE else _ENGLISH).rule(rule)
