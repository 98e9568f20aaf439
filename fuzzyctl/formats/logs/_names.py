"""What the name of a log's column says: its unit, and whether it is the time."""

import re

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
RECEIVED = "received"  # the column of a terminal's stamps, in a log that has a time of its own
_SPELLINGS = {
    "ns": r"ns(ecs?)?|nanos(e[ck]\w*)?",
    "us": r"[uµμ]s(ecs?)?|mi[ck]ros(e[ck]\w*)?|мкс",
    "ms": r"ms(e[ck]s?)?|millis(e[ck]\w*)?|мс",
    "s": r"s|se[ck]s?|se[ckg][ou]nd\w*|\u0441|\u0441\u0435\u043a",
    "min": r"mins?|minut\w*|мин",
    "h": r"h|hrs?|hours?|std|stunden?|heures?|horas?|ч",
    "d": r"d|days?|tage?|jours?",
}
_TIME_STEMS = "timestamp|datetime|time|elapsed|zeitstempel|zeit"  # These count even within a word, as in "timems".
_TIME_WORD = re.compile(f"{_TIME_STEMS}|stamp|temps|tiempo|tempo|время|datum|date")
_LEADING_UNIT = re.compile(r"[nuµm]s|\w*(secs?|seconds|millis|micros|minutes|hours)")  # but not the min of "min_time"
_TIME_NAME = re.compile(r"t|tps|tout|x ?axis|x value|millis|micros|ms|sec(ond)?s?|minutes|hours")
_BRACKETS = re.compile(r"[\[(](?P<inside>[^\[\]()]*(?:\([^()]*\)[^\[\]()]*)*)[\])]$")
_INDEX = re.compile(r"[\d\s,:]*")
_KNOWN_UNIT = re.compile(
    r"[\[(].*[\])]|[-%1]|°\w?|[nuµμmckM]?(s|v|a|w|n|m|g|l|k|hz|pa|nm|bar|ohm)[23²³]?(/\w+(\^?2)?)?|"
    r"(sec(ond)?|min(ute)?|hour|volt|amp(ere)?|deg(ree)?|d[eé]gr[eé]|rad|rpm|count|tick|lb|psi|h|c|deg[cf]|"
    r"[gl]pm|ppm|inch|ft)s?(/\w+)?",
    re.IGNORECASE,
)


def is_unit(cell: str) -> bool:
    """Whether a cell names a common unit."""
    return bool(_KNOWN_UNIT.fullmatch(cell))


def split_unit(name: str) -> tuple[str, str]:
    """A name like "speed (rpm)" without its unit in brackets, and that unit. The 0 of "drive[0]" is no unit."""
    found = _BRACKETS.search(name)
    if found is None or _INDEX.fullmatch(found["inside"]):
        return name, ""
    return name[: found.start()].rstrip(), found["inside"].strip()


def time_unit(text: str) -> str | None:
    """The key of `SECONDS_IN` for a unit such as "msec" or "in hours"."""
    plain = text.lower().removeprefix("in ").rstrip(".")
    return next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, plain)), None)


def last_part(name: str) -> str:
    """The field of a name like "data.t", as MATLAB's structures give them."""
    return re.sub(r"^(?:\w+\.)+(?=[^\W\d])", "", name)


def _words(name: str) -> list[str]:
    """The words of a name such as "timeMs" or "data.elapsed_s", without any unit in brackets."""
    field = last_part(name)
    text = split_unit(name if time_unit(field) else field)[0]
    text = re.sub(r"(?i)(?<=time)[_ ]?of[_ ]?day", "", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])(?!S$)", " ", text)  # The S of "mS" starts no word.
    return re.findall(r"[^\W\d_]+|\d+", re.sub(_TIME_STEMS, r" \g<0> ", text.lower()))


def _ending(name: str) -> str:
    """What follows the word for time in a name: "ms" in "time_ms" and "t/ms", and nothing in "sim time"."""
    words = _words(name)
    if words[:1] == ["t"]:
        return " ".join(words[1:])
    for position in reversed(range(len(words))):
        if _TIME_WORD.fullmatch(words[position]):
            return " ".join(words[position + 1 :])
    return ""


def unit_in_name(name: str) -> str:
    """The unit of a column named like "speed (rpm)", "t [ms]", "t/s" or "timeMs"."""
    return split_unit(name)[1] or time_unit(_ending(name)) or ""


def stated_time_unit(name: str) -> str:
    """Whatever stands where the name of a time column would have its unit, known or not."""
    words = _words(name)
    if words and time_unit(words[-1]):
        return words[-1]
    ending = _ending(name)
    if words and not ending and _LEADING_UNIT.fullmatch(words[0]):
        return words[0]
    return "" if ending.isdigit() else ending


def names_time(name: str) -> bool:
    """Whether a name is one for time, like "t", "Zeit [s]", "timeMs" or "out.tout"."""
    words = _words(name)
    if _TIME_NAME.fullmatch(" ".join(words)):
        return True
    if words[:1] == ["t"]:
        return time_unit(_ending(name)) is not None
    if not any(map(_TIME_WORD.fullmatch, words)):
        return False
    ending = _ending(name)
    return not ending or time_unit(ending) is not None or bool(_TIME_WORD.fullmatch(words[0]))


def may_name_time(name: str) -> bool:
    """Whether a name is like "t_sim" or "T_in", which could as well be a temperature's."""
    return bool(re.fullmatch(r"t[_/ ]\w+", split_unit(last_part(name))[0], re.IGNORECASE))


def names_date(name: str) -> bool:
    """Whether a name says that its column holds dates."""
    return not {"date", "datetime", "datum"}.isdisjoint(_words(name))
