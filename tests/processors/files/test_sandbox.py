import os
from pathlib import Path

import pytest

from flowkit import Flow, FlowFile
from flowkit.cli.output import CommandError
from flowkit.cli.trying import try_processor
from flowkit.processors import AppendFile, PutFile
from flowkit.testing import run
from tests.processors.files.folders import collecting, fetching, getting, put

NEW = [FlowFile(b"new", {"filename": "a"})]


@pytest.mark.parametrize("source", [getting, fetching])
@pytest.mark.parametrize("after", ["delete", "done"])
@pytest.mark.parametrize(("folders", "left"), [((), 2), (["in-other"], 2), ("in", 0), ([Path()], 0)])
def test_a_test_removes_files_only_from_its_own_folders(source, after, folders, left):
    put("in/a"), put("in/a.done")
    run(collecting(seen := [], source, after=after, marker="{{ filename }}.done"), folders=folders)
    assert (seen, len(os.listdir("in"))) == ([b"x"], left)


@pytest.mark.parametrize("sink", [lambda: PutFile("out", conflict="replace"), lambda: AppendFile("out/a")])
def test_a_test_alters_a_file_only_in_its_own_folders(sink):
    put("out/a", b"real")
    with pytest.raises(AssertionError, match="folders="):
        run(sink(), NEW)
    assert Path("out/a").read_bytes() == b"real"
    run(sink(), NEW, folders="out")
    assert b"new" in Path("out/a").read_bytes()


def test_a_link_does_not_bring_a_file_into_the_tests_folder():
    os.mkdir("own")
    os.symlink(put("real/a", b"real").parent.absolute(), "own/link")
    with pytest.raises(AssertionError, match="real/a"):
        run(AppendFile("own/link/a"), NEW, folders="own")


def test_a_test_may_change_the_files_that_it_made():
    with Flow("twice") as flow:
        first = PutFile("out", name="first")
        getting() >> first >> PutFile("out", conflict="replace") >> AppendFile("out/a")
    run(flow, inputs={"get_file": NEW})
    assert Path("out/a").read_bytes() == b"new\nnew\n"


@pytest.mark.parametrize(
    ("name", "properties"),
    [
        ("PutFile", ["directory=out", "conflict=replace"]),
        ("AppendFile", ["path=out/a"]),
        ("FetchFile", ["path=out/a", "after=delete"]),
    ],
)
def test_a_trial_changes_no_file(name, properties):
    put("out/a", b"real"), put("a")
    with pytest.raises(CommandError, match="A trial"):
        try_processor(name, ["a"], properties, [], None, as_json=False)
    assert Path("out/a").read_bytes() == b"real"
