"""Content that is one JSON value, for `FlowFile.json` and `FlowFile.replace`."""

import codecs
from typing import Any

import msgspec

from flowkit.expressions.nesting import DEEPEST, TooDeep, check_depth
from flowkit.model.errors import Reject
from flowkit.records.values import decode_json, encode_json


def parse_document(data: bytes) -> Any:
    try:
        if len(data) > 2 * DEEPEST:
            check_depth(data)
        return decode_json(data.removeprefix(codecs.BOM_UTF8))
    except (TooDeep, RecursionError):
        raise Reject(str(TooDeep())) from None
    except UnicodeError:
        raise Reject("The content is not UTF-8, as JSON must be. Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        cause = str(error).removeprefix("JSON is malformed: ") if data.strip() else "it is empty"
        hint = " If it has one object on each line, use flowfile.records('jsonl')." if "trailing char" in cause else ""
        raise Reject(f"The content is not JSON: {cause[:1].lower()}{cause[1:]}.{hint}") from None


def dump_document(value: object) -> bytes:
    try:
        data = encode_json(value)
        if len(data) > 2 * DEEPEST:
            check_depth(data)
    except (TooDeep, RecursionError):
        raise ValueError(f"json= was given a value that contains itself, or is nested past {DEEPEST} levels.") from None
    except TypeError as error:
        raise TypeError(f"json= cannot be written: {str(error).rstrip('.')}.") from None
    return data
