"""What the command says on standard error: one line each, with advice put as flags."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

lazy from ..model.options import FIELDS

_MOST_WARNINGS = 5


def say(kind: str, message: str) -> None:
    print(f"fastgd: {kind}: {message}", file=sys.stderr)


def note(message: str) -> None:
    say("note", message)


def quoted(cell: object) -> str:
    """A cell as a message shows it."""
    text = str(cell)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def flag_for(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def in_flags(message: object) -> str:
    """The library's message on one line, with `missing='drop'` as `--missing drop`."""
    setting = rf"""(?<!['"\w])({"|".join(FIELDS)})=(?:['"](\w+)['"]|(True|False)|(?=\d))"""
    text = re.sub(setting, _as_flag, " ".join(str(message).splitlines()))
    mention = rf"(?<!\S)({'|'.join(name for name in FIELDS if '_' in name)})(?![^\s,;])"
    return re.sub(mention, lambda option: flag_for(option[1]), text)


def _as_flag(setting: re.Match[str]) -> str:
    option, word, switch = setting.groups()
    if switch:
        return flag_for(option if switch == "True" else f"no_{option}")
    return f"{flag_for(option)} {word or ''}"


class RepeatedWarnings:
    """Each chunk of a stream may bring its own warning. The first few are shown, and the others counted."""

    def __init__(self, is_streamed: bool) -> None:
        self._is_streamed = is_streamed
        self._count = 0

    @contextlib.contextmanager
    def held_back(self, place: str) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            yield
        for warning in caught:
            self._count += 1
            if self._count <= _MOST_WARNINGS:
                message = in_flags(warning.message)
                say("warning", f"{place}: {message}" if self._is_streamed else message)

    def report(self) -> None:
        if self._count > _MOST_WARNINGS:
            say("warning", f"{self._count - _MOST_WARNINGS:,} more warnings came from later rows")
