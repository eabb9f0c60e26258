import io

import anthropic
import pytest

import trimtab
from tests.upstream import Upstream


@pytest.mark.parametrize("opened", [False, True])
def test_files_and_iterators_are_sent_as_the_sdk_sends_them(tmp_path, opened):
    (tmp_path / "a.png").write_bytes(b"picture")
    with Upstream() as upstream:
        plain = anthropic.Anthropic(base_url=upstream.url, api_key="k")
        for client in (plain, wrapped := trimtab.wrap(plain, 8000)):
            data = io.BytesIO(b"picture") if opened else tmp_path / "a.png"
            image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
            text = {"type": "text", "text": "Describe", "cache_control": anthropic.omit}
            client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": iter([image, text])}])
    assert upstream.calls[0].body == upstream.calls[1].body
    assert trimtab.wrapper_of(wrapped).counts["failures"] == 0
