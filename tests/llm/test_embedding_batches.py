import pytest

from tests.upstream import Upstream
from trimtab import Context, Endpoint
from trimtab.errors import ModelError


def serving(most):
    def answer(received):
        texts = received.body["input"]
        if len(texts) > most:
            return 400, {"error": {"code": "InvalidParameter", "message": "batch size is invalid"}}
        return 200, {"data": [{"index": at, "embedding": [1, len(text)]} for at, text in enumerate(texts)]}

    return Upstream(answer=answer)


@pytest.fixture
def handbook(tmp_path):
    parts = (f"# Part {number}\n" + f"Refund rule {number} applies to parcels. " * 60 for number in range(40))
    (tmp_path / "handbook.md").write_text("\n\n".join(parts))
    return tmp_path


def test_batches_shrink_to_what_a_server_takes(handbook):
    with serving(10) as upstream:
        Context(8000, embedder=Endpoint(upstream.url, "m")).knowledge().add(handbook)
    batches = [call.body["input"] for call in upstream.calls]
    assert sum(len(batch) > 10 for batch in batches) == 2
    taken = " ".join(text for batch in batches if len(batch) <= 10 for text in batch)
    assert all(f"rule {number} " in taken for number in range(40))


def test_a_server_that_refuses_every_size_is_an_error(handbook):
    with serving(0) as upstream, pytest.raises(ModelError, match="400 InvalidParameter"):
        Context(8000, embedder=Endpoint(upstream.url, "m")).knowledge().add(handbook)
    assert len(upstream.calls) <= 6
