"""Days, weeks and months that a text names, such as "last Tuesday" or "上周二", as read on a given day."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias

Unit: TypeAlias = Literal["day", "week", "month"]

_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAYS = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "tomorrow": 1, "day after tomorrow": 2}
_DAYS |= {"大前天": -3, "前天": -2, "昨天": -1, "昨晚": -1, "明天": 1, "明晚": 1, "后天": 2, "大后天": 3}
_STEPS = {"last": -1, "this": 0, "next": 1, "上上": -2, "上": -1, "这": 0, "本": 0, "下": 1, "下下": 2}
_COUNTS = {word: n for n, word in enumerate(["a", "two", "three", "four", "five", "six", "seven", "eight"], 1)}
_COUNTS |= {"one": 1, "两": 2, "日": 7, "天": 7} | {word: n for n, word in enumerate("一二三四五六七八九十", 1)}
_UNITS: dict[str, Unit] = {"day": "day", "天": "day", "month": "month", "月": "month"}
_WEEKDAY, _WEEK = "|".join(_WEEKDAYS), "周|星期|礼拜"
_MONTH = r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?"
_MONTH += r"|nov(?:ember)?|dec(?:ember)?"
_FORMS = (
    rf"\b(?P<named>{'|'.join(filter(str.isascii, _DAYS))})\b",
    rf"\b(?P<step>last|this|next|on) (?:(?P<weekday>{_WEEKDAY})|(?P<unit>week|month))\b",
    r"\b(?P<count>\d{1,3}|an?|one|two|three|four|five|six|seven|eight) (?P<unit>day|week|month)s? ago\b",
    r"\b(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)\b",
    rf"\b(?P<month>{_MONTH}) (?P<day>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<year>\d{{4}})\b)?",
    rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?P<month>{_MONTH})\b(?:,? (?P<year>\d{{4}})\b)?",
)
_CHINESE_FORMS = (
    r"(?P<named>大?[前后]天|[昨明][天晚])",
    rf"(?:(?P<step>上上|下下|[上这本下])个?)?(?<![每一])(?:{_WEEK})(?P<weekday>[一二三四五六日天])",
    rf"(?P<step>上上|下下|[上这本下])个?(?P<unit>{_WEEK}|月)(?![一二三四五六日天边])",
    rf"(?P<count>\d{{1,3}}|[一两二三四五六七八九十])个?(?P<unit>天|{_WEEK}|月)[以之]?前",
    r"(?:(?P<year>\d{4})年)?(?P<month>\d\d?)月(?P<day>\d\d?)[日号]",
)
# Most texts have none of these, and one scan says so.
_CUE = re.compile(r"day|last |this |next |tomorrow| ago|\d|[天晚周期拜月]")


class Period(NamedTuple):
    words: str
    unit: Unit
    day: date
    """Any day in it."""
    is_relative: bool = True

    @property
    def name(self) -> str:
        """Such as "2026-01-06", "week of 2026-01-05" or "2026-01". Stored indexes hold these."""
        if self.unit == "week":
            return f"week of {self.day - timedelta(self.day.weekday())}"
        return str(self.day) if self.unit == "day" else str(self.day)[:7]


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).date()


def spelt(day: date) -> str:
    return f"{day} {_WEEKDAYS[day.weekday()][:3].title()}"


def periods_in(text: str, today: date) -> Iterator[Period]:
    text = text.lower()
    if not _CUE.search(text):
        return
    for form in _FORMS if text.isascii() else (*_FORMS, *_CHINESE_FORMS):
        for found in re.finditer(form, text, re.ASCII):
            with suppress(ValueError, OverflowError):  # No such date.
                yield _period(found[0], {name: part for name, part in found.groupdict().items() if part}, today)


def date_terms(text: str, time: float) -> list[str]:
    """What a text is found by: the day on which it was said and those that it names, with their weeks and months."""
    units: tuple[Unit, ...] = ("day", "week", "month")
    periods = [Period("", "day", day_of(time)), *periods_in(text, day_of(time))]
    return list(dict.fromkeys(p._replace(unit=u).name for p in periods for u in units[units.index(p.unit) :]))


def _period(words: str, parts: dict[str, str], today: date) -> Period:
    if "named" in parts:
        return Period(words, "day", today + timedelta(_DAYS[parts["named"]]))
    if month := parts.get("month"):
        number = int(month) if month.isdigit() else _MONTHS.split().index(month[:3]) + 1
        years = [int(parts["year"])] if "year" in parts else range(today.year - 1, today.year + 2)
        nearest = min((date(year, number, int(parts["day"])) for year in years), key=lambda day: abs(day - today))
        return Period(words, "day", nearest, is_relative=False)
    step = _STEPS.get(parts.get("step", ""))
    if weekday := parts.get("weekday"):
        ahead = (_WEEKDAYS.index(weekday) if weekday.isascii() else _COUNTS[weekday] - 1) - today.weekday()
        if step is None:
            # Only the tense would say which is meant. The last one is searched for, and no date is claimed.
            return Period(words, "day", today - timedelta(-ahead % 7), is_relative=False)
        # "Last Tuesday" is the latest one, but "上周二" is that of last week.
        days = step * (step * ahead % 7 or 7) if step and weekday.isascii() else ahead + 7 * step
        return Period(words, "day", today + timedelta(days))
    if count := parts.get("count"):
        step = -(int(count) if count.isdigit() else _COUNTS.get(count, 1))
    unit, step = _UNITS.get(parts["unit"], "week"), step or 0
    if unit == "month":
        year, index = divmod(today.year * 12 + today.month - 1 + step, 12)
        return Period(words, unit, date(year, index + 1, 1))
    return Period(words, unit, today + timedelta(step * (7 if unit == "week" else 1)))
