"""Which format is meant: by its name, or by a FlowFile's `mime.type` or file name."""

from typing import Annotated, Any

from pydantic import PlainValidator

from flowkit.model.errors import Reject, did_you_mean
from flowkit.model.flowfile import FlowFile
from flowkit.records.base import Format, Reader
from flowkit.records.csv_format import CSV, TSV
from flowkit.records.json_formats import JSON, JSONLines
from flowkit.records.parquet import Parquet
from flowkit.records.xlsx import Excel

FORMATS: dict[str, Format] = {kind.name: kind() for kind in (CSV, TSV, JSON, JSONLines, Parquet, Excel)}
_BY_EXTENSION = {
    suffix: each
    for each in FORMATS.values()
    for suffix in (*each.extensions, *each.read_only_extensions)
    if suffix != ".txt"
}
_BY_MIME_TYPE = {each.mime_type: each for each in FORMATS.values()} | {
    "application/csv": FORMATS["csv"],
    "application/jsonl": FORMATS["jsonl"],
    "application/jsonlines": FORMATS["jsonl"],
    "application/ndjson": FORMATS["jsonl"],
    "application/parquet": FORMATS["parquet"],
    # Not application/vnd.ms-excel, which browsers on Windows give to CSV files.
    "application/vnd.ms-excel.sheet.macroenabled.12": FORMATS["xlsx"],
    "application/vnd.oasis.opendocument.spreadsheet": FORMATS["xlsx"],
    "application/x-parquet": FORMATS["parquet"],
    "text/json": FORMATS["json"],
}


def as_format(given: Any) -> Format:
    """The format that a name or an object stands for. May raise ValueError."""
    if isinstance(given, type) and issubclass(given, Format):
        return given()
    if isinstance(given, Format):
        return given
    if isinstance(given, str) and (known := FORMATS.get(given.lower()) or _BY_EXTENSION.get(f".{given.lower()}")):
        return known
    raise ValueError(
        f"{given!r} is not a format. Give one of {', '.join(FORMATS)}, or an object such as "
        f"flowkit.records.CSV(delimiter=';').{did_you_mean(str(given), FORMATS)}"
    )


def format_of(flowfile: FlowFile, reader: Format | str | None = None) -> Format:
    """`reader`, or else the format that `mime.type` or the file name tells of. With neither, it raises Reject."""
    if reader is not None:
        return as_format(reader)
    attributes = flowfile.attributes
    filename, mime_type = attributes.get("filename", ""), attributes.get("mime.type", "")
    by_name = _BY_EXTENSION.get(filename[filename.rfind(".") :].lower())
    bare_type = mime_type.partition(";")[0].strip().lower()
    by_type = _BY_MIME_TYPE.get("application/json" if bare_type.endswith("+json") else bare_type)
    # JSON Lines is often sent as application/json.
    found = by_name if isinstance(by_type, JSON) and isinstance(by_name, JSONLines) else by_type or by_name
    if found is None:
        raise Reject(
            f"Neither the name {filename!r} nor mime.type ({mime_type or 'not set'}) tells the records' format. "
            f"Set reader= to one of: {', '.join(FORMATS)}."
        )
    return found


def read(flowfile: FlowFile, reader: Format | str | None = None) -> Reader:
    return Reader(flowfile, format_of(flowfile, reader))


def _reader(given: Any) -> Format | None:
    return None if given is None else as_format(given)


def _writer(given: Any) -> Format | None:
    if isinstance(chosen := _reader(given), Excel):
        chosen.check_writable()
    if chosen and isinstance(given, str) and f".{given.lower()}" in chosen.read_only_extensions:
        raise ValueError(f"{given} can be read but not written. Write {chosen.name}")
    if chosen and (options := list(chosen.reading_options)):
        raise ValueError(f"{options[0]}= says how a file is read. Give it to reader=, since values are written plainly")
    return chosen


ReaderProperty = Annotated[Format | None, PlainValidator(_reader)]
WriterProperty = Annotated[Format | None, PlainValidator(_writer)]
