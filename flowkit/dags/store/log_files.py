"""The names of log files: distinct for distinct ids, even on a disk that ignores case."""

import hashlib
import os
import re
import shutil
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from flowkit.dags.contract import UNMAPPED

AttemptKey = tuple[str, int, int]
"""Task id, map index and try number."""

_LONGEST_NAME = 200
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0-B])")


def names(dag_id: str, run_id: str | None, attempt: AttemptKey | None = None, *, marked: bool = True) -> list[str]:
    """The parts of a path. Logs that were stored with no mark of their ids' case are still read and removed."""
    parts = [_name("dag", dag_id, marked), *([_name("run", run_id, marked)] if run_id else ())]
    if attempt:
        task_id, map_index, try_number = attempt
        index = "" if map_index == UNMAPPED else f",index={map_index}"
        parts.append(f"{_name('task', task_id, marked)}{index},attempt={try_number}.log")
    return parts


def find(root: Path, dag_id: str, run_id: str, attempt: AttemptKey) -> Path:
    path = root.joinpath(*names(dag_id, run_id, attempt))
    return path if path.exists() else _unmarked(root, dag_id, run_id, attempt) or path


def remove(root: Path, dag_id: str, run_id: str | None = None) -> None:
    for folder in filter(None, (root.joinpath(*names(dag_id, run_id)), _unmarked(root, dag_id, run_id))):
        shutil.rmtree(folder, ignore_errors=True)


def _unmarked(root: Path, dag_id: str, run_id: str | None, attempt: AttemptKey | None = None) -> Path | None:
    """Only if it is spelled just so on the disk: otherwise it is that of another id."""
    path = root
    for plain, marked in zip(names(dag_id, run_id, attempt, marked=False), names(dag_id, run_id, attempt), strict=True):
        if plain != marked and not ((path / plain).exists() and plain in os.listdir(path)):
            return None
        path /= plain
    return path


@lru_cache(maxsize=1024)
def _name(kind: str, text: str, marked: bool) -> str:
    name = quote(text, safe=":+")
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 17]}~{_digest(name)[:16]}"
    # One spelling of each id goes without the mark: lower case, but for the T in a run id's time.
    elif marked and text != re.sub(r"(?<=\d)t(?=\d\d:)", "T", text.lower()):
        name += f",case={_digest(name)[:8]}"
    return f"{kind}={name}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def without_colours(text: str) -> str:
    """Nor the other codes that a program writes for a terminal."""
    return _TERMINAL_CODE.sub("", text)
