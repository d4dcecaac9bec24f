"""What the command says on standard error: one line each, with advice put as flags."""

import re
import sys

lazy from ..model.options import FIELDS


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
    return re.sub(setting, _as_flag, " ".join(str(message).splitlines()))


def _as_flag(setting: re.Match[str]) -> str:
    option, word, switch = setting.groups()
    if switch:
        return flag_for(option if switch == "True" else f"no_{option}")
    return f"{flag_for(option)} {word or ''}"
