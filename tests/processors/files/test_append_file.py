import errno
import os
from functools import partial
from pathlib import Path

import pytest

from flowkit import Flow, FlowFile, testing
from flowkit.processors import AppendFile, GetFile
from flowkit.store import disk

run = partial(testing.run, folders=".")

LOG = Path("log")


def repeat_after(monkeypatch, meanwhile):
    """Fail the sync that follows the write, and let the file change before the trigger is repeated."""
    LOG.write_bytes(b"old\n")
    real = disk.sync

    def failing(path):
        monkeypatch.setattr(disk, "sync", real)
        meanwhile()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(disk, "sync", failing)
    assert len(run(AppendFile("log", retries=0), ["one", "two"])["success"]) == 2


def test_each_content_ends_in_exactly_its_own_newline_or_an_added_one():
    out = run(AppendFile("deep/log"), ["", "a", "b\n", "", "c\nd", "e\r\n", "a"])
    assert len(out["success"]) == 7
    assert Path("deep/log").read_bytes() == b"a\nb\nc\nd\ne\r\na\n"


def test_an_unfinished_last_line_is_not_glued_to():
    LOG.write_bytes(b"old")
    run(AppendFile(LOG), [""])
    assert LOG.read_bytes() == b"old"
    run(AppendFile(LOG), ["new"])
    assert LOG.read_bytes() == b"old\nnew\n"


def test_large_content_keeps_its_place():
    large = b"x" * 2_500_000
    run(AppendFile(LOG), ["a", large, "b"])
    assert LOG.read_bytes() == b"a\n" + large + b"\nb\n"


def test_a_template_picks_the_file_and_cannot_leave_its_folder():
    os.mkdir("out")
    os.symlink("../elsewhere", "out/link")
    kinds = ["a", "b", "../escape", "./a", "link", "", "a"]
    out = run(AppendFile("out/{{ kind }}"), [FlowFile(str(i), {"kind": kind}) for i, kind in enumerate(kinds)])
    assert sorted(flowfile.text for flowfile in out["failure"]) == ["2", "4", "5"]
    assert (Path("out/a").read_text(), Path("out/b").read_text()) == ("0\n3\n6\n", "1\n")
    assert os.listdir() == ["out"]


@pytest.mark.parametrize(
    "left",
    [b"", b"on", b"one\n", b"one\ntwo\n", b"on\0\0\0", b"\0\0\0\0two\n"],
    ids=["nothing", "torn", "half", "all", "zeros", "hole"],
)
def test_a_repeat_adds_only_what_is_missing(monkeypatch, left):
    repeat_after(monkeypatch, lambda: LOG.write_bytes(b"old\n" + left))
    assert LOG.read_bytes() == b"old\none\ntwo\n"


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (b"old\ntheirs", b"old\ntheirs\none\ntwo\n"),
        (b"old\none\ntwo\ntheirs\n", b"old\none\ntwo\ntheirs\n"),
        (b"", b"one\ntwo\n"),
    ],
)
def test_a_repeat_never_cuts_what_others_did(monkeypatch, found, expected):
    repeat_after(monkeypatch, lambda: LOG.write_bytes(found))
    assert LOG.read_bytes() == expected


def test_a_repeat_finds_its_lines_in_a_rotated_file(monkeypatch):
    repeat_after(monkeypatch, lambda: (LOG.rename("log.1"), LOG.touch()))
    assert (Path("log.1").read_bytes(), LOG.read_bytes()) == (b"old\none\ntwo\n", b"")


def test_two_steps_that_name_one_file_are_refused():
    with Flow("two") as flow:
        GetFile("in") >> [AppendFile("log", name="one"), AppendFile("./log", name="other")]
    (problem,) = flow.check()
    assert "same file as step 'one'" in problem.message


def test_of_two_steps_whose_templates_meet_only_one_gets_the_file():
    with Flow("two") as flow:
        source = GetFile("in")
        source >> [AppendFile("log", name="one"), AppendFile("{{ to }}", name="other")]
    (held,) = run(flow, inputs={source: [FlowFile("a", {"to": "log"})]}).held
    assert "already appends" in held.attributes["error.message"]
    assert LOG.read_bytes() == b"a\n"
