"""YAML as people write it by hand, with one sentence for whatever is wrong with it."""

import re
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from st_bridge.errors import BridgeError
from st_bridge.words import tr

DEEPEST = 20


def read_mapping(source: str | bytes, file: str, first_line: int = 1) -> dict[str, Any]:
    """Every value is read as text, so that a character called `No` or `007` keeps their name."""
    try:
        _check_shape(source, file)
        data = YAML(typ="base", pure=True).load(source)
    except (YAMLError, TypeError, ValueError) as error:
        if not (mark := getattr(error, "problem_mark", None)):
            raise BridgeError("bad_file", tr("{file} is not YAML text; save it as UTF-8.", file=file)) from None
        text = tr(
            "{file} has a mistake at line {line}; check the indents there, and put quotes around text with a colon.",
            file=file,
            line=mark.line + first_line,
        )
        raise BridgeError("bad_file", text) from None
    if data and not isinstance(data, dict):
        raise BridgeError("bad_file", tr("{file} must hold lines such as “name: value”; correct it.", file=file))
    return {str(name): value for name, value in (data or {}).items()}


def _check_shape(source: str | bytes, file: str) -> None:
    """An alias can make a few lines into gigabytes, and the parser recurses."""
    depth = 0
    for event in YAML(typ="base", pure=True).parse(source):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > DEEPEST:
            text = tr("{file} is nested more than {most} deep; flatten it.", file=file, most=DEEPEST)
            raise BridgeError("bad_file", text)
        if isinstance(event, AliasEvent):
            text = tr("{file} has a value that starts with an asterisk; put quotes around it.", file=file)
            raise BridgeError("bad_file", text)


def as_yaml(data: object) -> str:
    writer, stream = YAML(), StringIO()
    writer.width = 2**31  # a folded line is harder to edit
    writer.dump(_styled(data), stream)
    return stream.getvalue()


def _styled(data: object) -> object:
    """Text of several lines is written as it reads, unless it holds something that only an escape can carry."""
    if isinstance(data, dict):
        return {name: _styled(value) for name, value in data.items()}
    if isinstance(data, list):
        return [_styled(value) for value in data]
    if not isinstance(data, str) or data.isprintable():
        return data
    is_plain = data == data.strip() and re.sub("[\n\t\u3000\u00a0\u200d]", "", data).isprintable()
    return LiteralScalarString(data) if is_plain else DoubleQuotedScalarString(data)
