from flowkit.console.replies import reply


def test_numbers_that_json_lacks_are_sent_as_text():
    body = reply({"conf": {"limit": float("inf"), "mean": float("nan"), "id": 2**63 + 1}}).body
    assert body == b'{"conf":{"limit":"Infinity","mean":"NaN","id":9223372036854775809}}'
