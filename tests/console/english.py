"""Finds the messages in the source that the console may show, and English that is not made a message."""

import ast
import re
import symtable
from pathlib import Path

ROOT = Path(__file__).parents[2]
PLACES = ("timers/timing/*", "timers/definition/*", "timers/store/**/*", "timers/*", "callbacks/**/*")
PLACES += ("monitoring/alerts/channels", "monitoring/alerts/addresses")
# These write only to the log, a terminal or the probes.
OTHERS = re.compile(r"timers/(process|progress|store/sql|store/firing/probes)\.py|moving/|conversion")
NOT_FOR_THE_CONSOLE = re.compile(r"log\.\w+|IndexError|OperationalError|StillAway|extend_schema_field")
SENTENCE = re.compile(r"^([A-Z]|\{\}|\([A-Z]).* [a-z]+.*[.?]\)?$|[a-z]\. [A-Z{]")


def files():
    paths = {path.resolve() for place in PLACES for path in ROOT.glob(f"{place}.py")}
    return sorted(path for path in paths if not OTHERS.search(path.as_posix()))


def _walk(node):
    """Each text, with whether it is a message. `{}` stands for a value."""
    match node:
        case ast.Call(ast.Name("_"), [ast.Constant(text)]):
            yield text, True
        case ast.Call(ast.Name("pgettext"), [ast.Constant(context), ast.Constant(text)]):
            yield f"{context}\x04{text}", True
        case ast.Expr(ast.Constant()) | ast.keyword("help_text"):
            pass
        case ast.Call(function) if NOT_FOR_THE_CONSOLE.fullmatch(ast.unparse(function)):
            pass
        case ast.Constant(str(text)):
            yield text, False
        case ast.JoinedStr(parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts), False
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _walk(child)


def _texts():
    return [(path.name, *each) for path in files() for each in _walk(ast.parse(path.read_text("utf-8")))]


def message_ids():
    return {text for _, text, is_message in _texts() if is_message}


def plain_sentences():
    return [(name, text) for name, text, is_message in _texts() if not is_message and SENTENCE.search(text)]


def shadowed():
    """The functions that both make a message and have a throwaway variable named `_`."""

    def scopes(table):
        return [table, *(scope for child in table.get_children() for scope in scopes(child))]

    return [
        f"{path.name}: {scope.get_name()}"
        for path in files()
        for scope in scopes(symtable.symtable(path.read_text("utf-8"), path.name, "exec"))[1:]
        if "_" in scope.get_identifiers()
        and (name := scope.lookup("_")).is_referenced()
        and not name.is_global()
    ]
