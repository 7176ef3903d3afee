import pytest

from flowkit import FlowFile, Processor, processor
from flowkit.processors import UpdateAttribute
from flowkit.testing import run


def test_replace_gives_a_new_version_and_leaves_the_old():
    old = FlowFile("é", {"a": "1", "b": "2"})
    new = old.replace(b"x", {"a": None, "c": "3"})
    assert (old.content, old.size, dict(old.attributes)) == ("é".encode(), 2, {"a": "1", "b": "2"})
    assert (new.content, dict(new.attributes)) == (b"x", {"b": "2", "c": "3"})


def test_empty_content_replaces_the_old():
    assert FlowFile("a").replace("").content == b""


def test_text_drops_a_byte_order_mark():
    assert FlowFile(b"\xef\xbb\xbfa").text == "a"


def test_attributes_cannot_be_set_in_place():
    with pytest.raises(TypeError, match="replace"):
        FlowFile().attributes["a"] = "1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attributes": {"n": 1}}, "must be text, not int"),
        ({"attributes": {" ": "x"}}, "not blank"),
        ({"content": {"a": 1}}, "json="),
    ],
)
def test_what_cannot_be_stored_is_refused_with_the_fix(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FlowFile().replace(**change)


async def test_content_streams_to_async_code():
    async with FlowFile("abc").open_async() as stream:
        assert await stream.read() == b"abc"


@processor
def copy_to_attribute(flowfile):
    return flowfile.replace(attributes={"copy": flowfile.text})


class CopyToChild(Processor):
    def on_trigger(self, session, context):
        flowfile = session.get()
        session.transfer(session.fork(flowfile, [b"", b""], [{}, {"copy": flowfile.text}]), "success")
        session.remove(flowfile)


@pytest.mark.parametrize(
    "step", [copy_to_attribute, CopyToChild, lambda: UpdateAttribute({"copy": lambda flowfile: flowfile.text})]
)
def test_an_attribute_past_the_limit_sends_its_flowfile_alone_to_failure(step):
    limit = 16 * 1024 * 1024
    out = run(step(), [FlowFile("a"), FlowFile("b" * (limit + 1)), FlowFile("c" * limit)])
    assert [len(each.attributes["copy"]) for each in out["success"] if "copy" in each.attributes] == [1, limit]
    [refused] = out["failure"]
    assert refused.size == limit + 1 and "copy" not in refused.attributes
    assert "'copy' would have 16,777,217 characters" in refused.attributes["error.message"]
