"""The commands of a crontab line, as cron and then sh would split it. Nothing is run.

shlex cannot do this: it forgets which quotes a `$` or a `>` stood in.
"""

import getopt
import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from timerfiles import variables
from timerfiles.errors import CannotImport

_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|<>()])+"""
_TOKEN = re.compile(
    rf"""\s*(?:(?P<end>\#.*|(?:;|&|\|\|\s*(?:true|:))?\s*(?:\s\#.*)?$)
    |(?:\d?>>?|&>>?|\d?>&)\s*(?P<output>{_WORD})|(?P<word>{_WORD})|(?P<other>&&|\|[|&]|\S))""",
    re.VERBOSE | re.ASCII,
)
_PIECE = re.compile(r"""'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)"|\\(?P<escaped>.)|[^'"\\]+""")
_EXPANSION = re.compile(
    r"""\\([$`"\\])|\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)|(`|\$[({\w$?!#*@]?)""", re.ASCII
)
_PERCENT = re.compile(r"\\.|%")

Options = list[tuple[str, str]]


class Command(NamedTuple):
    after: str  # what joins it to the one before: `;`, `&&` or `|`
    words: list[str]
    outputs: list[str]  # the files that its output goes to


def needs_a_shell(operator: str) -> CannotImport:
    return CannotImport(f"it needs a shell for `{operator}`, and is more than one plain request")


def split(line: str, assigned: Mapping[str, str]) -> list[Command]:
    """The line's commands. One pair of brackets may stand around the first of them.

    Words are spelled as in a timer file: a variable that the crontab does not assign is left as `${NAME}`.
    """
    if "\0" in line:
        raise CannotImport("it holds a NUL character, which no command can be given")
    commands, bracket = [Command("", [], [])], "("
    for token in _TOKEN.finditer(line):
        if token["end"] is not None:
            break
        _, words, outputs = commands[-1]
        if token["word"]:
            words.append(_unquote(_PERCENT.sub(_percent, token["word"]), assigned))
        elif token["output"]:
            outputs += [] if token["output"] in ("/dev/null", "1", "2", "-") else [token["output"]]
        elif (operator := token["other"]) in ("'", '"', "\\"):
            raise CannotImport(f"it has an unfinished {operator}")
        elif operator in (";", "&&", "|", "|&") and words:
            commands.append(Command("|" if operator == "|&" else operator, [], []))
        elif operator == bracket == "(" and len(commands) == 1 and len(words) < 2:  # a user may come first
            bracket = ")"
        elif operator == bracket == ")":
            bracket = ""
        else:
            raise needs_a_shell(operator)
    if bracket == ")":
        raise CannotImport("it has an unfinished (")
    return commands


def read_options(
    program: str, spellings: str, words: list[str], anywhere: bool = False
) -> tuple[Options, list[str]]:
    """The options, and the other words. A spelling's trailing = says that it takes a value."""
    long = [each for each in spellings.split() if len(each.rstrip("=")) > 1]
    short = "".join(each.replace("=", ":") for each in spellings.split() if each not in long)
    try:
        return (getopt.gnu_getopt if anywhere else getopt.getopt)(words, short, long)
    except getopt.GetoptError as error:
        option = f"-{error.opt}" if len(error.opt) == 1 else f"--{error.opt}"
        raise CannotImport(f"{program}'s option {option}, as given, has no counterpart in a timer") from None


def _percent(match: re.Match[str]) -> str:
    if match[0] == "%":
        raise CannotImport("cron cuts a command off at an unescaped %; write \\% if it is meant as text")
    return "%" if match[0] == "\\%" else match[0]


def _unquote(word: str, assigned: Mapping[str, str]) -> str:
    text = ""
    for piece in _PIECE.finditer(word):
        if (literal := piece["single"] if piece["escaped"] is None else piece["escaped"]) is not None:
            text += literal
        else:
            quoted = piece["double"] is not None
            text += _EXPANSION.sub(
                partial(_expand, assigned, quoted), piece["double"] if quoted else piece[0]
            )
    return variables.escape(text).replace("\0", "${")


def _expand(assigned: Mapping[str, str], quoted: bool, match: re.Match[str]) -> str:
    escaped, braced, bare, other = match.groups()
    if escaped:
        return escaped
    if other == "$" and (quoted or match.end() < len(match.string)):
        return other
    if other:
        raise CannotImport(f"a shell works out `{other}…` at each run, and a timer's request is fixed")
    name = braced or bare
    if name not in assigned:
        return f"\0{name}}}"  # NUL stands for `${` until literal ones have been escaped
    if not quoted and re.search(r"\s", assigned[name]):
        raise CannotImport(f"${name} holds spaces and is unquoted, so the shell splits it; write it out")
    return assigned[name]
