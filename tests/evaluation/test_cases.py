import gzip
import json

import pytest

from tests.evaluation.talks import Talk
from trimtab import InputError
from trimtab.evaluation import Case, read_cases
from trimtab.intake import files
from trimtab.wire import WIRES

CHAT = [
    {"role": "user", "content": "我的柜子密码是 7341。"},
    {"role": "assistant", "content": "好的。"},
    {"role": "user", "content": "Thanks."},
]


@pytest.mark.parametrize("wire", WIRES)
def test_a_transcript_is_cut_before_each_reply(wire):
    case = Talk(wire).turn("a", ("look", {}, "x"), ("look", {}, "y")).turn("b").case(probes=[{"ask": "c"}])
    last = [case.wire.read(case.wire.messages_of(call.body)[-1]) for call in case.calls()]
    assert [said.text or said.results[0].text for said in last] == ["a", "x", "y", "b", "c"]


@pytest.mark.parametrize("wire", WIRES)
def test_a_saved_case_reads_back_the_same(wire, tmp_path):
    case = (
        Talk(wire).turn("中文 \ud83d").case(must_see="中文", must_not_see=["old"], probes=[{"ask": "q", "needs": "n"}])
    )
    case.save(tmp_path / "case.json")
    assert read_cases(tmp_path / "case.json") == [case]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("join", ["\r\n\r\n".join, lambda lines: f"[{','.join(lines)}]"])
def test_a_set_of_cases_reads_alike_however_it_was_saved(tmp_path, encoding, pack, join):
    rows = [{"id": n, "type": "x", "budget": "500", "messages": CHAT, "tools": None, "needs": {}} for n in (0, 1)]
    (tmp_path / "set").write_bytes(pack(join([json.dumps(row, ensure_ascii=False) for row in rows]).encode(encoding)))
    found = read_cases(tmp_path / "set")
    assert [(case.id, case.labels.budget, case.messages) for case in found] == [("0", 500, CHAT), ("1", 500, CHAT)]
    assert not found[0].body.keys() & {"id", "budget", "needs"}


def test_a_log_of_growing_requests_is_one_case(tmp_path):
    other = [{"role": "user", "content": "Something else."}]
    (tmp_path / "log").write_text("\n".join(json.dumps({"messages": each}) for each in (CHAT[:1], CHAT, other)))
    assert [case.messages for case in read_cases(tmp_path / "log")] == [CHAT, other]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": CHAT, "budget": 0}, "budget"),
        ({"messages": CHAT, "must_see": [" "]}, "must_see"),
        ({"messages": CHAT, "must-see": ["x"]}, "did you mean must_see"),
        ({"messages": CHAT, "probes": [{"question": "x"}]}, "probes.0.ask"),
        ({"messages": CHAT, "wire": "gemini"}, "gemini"),
        ({"messages": [*CHAT, 5]}, "message 4"),
        ({"messages": [{"role": "robot", "content": ""}]}, "robot"),
        ({"messages": "hello"}, "must be a list"),
        ({"messages": []}, "no message"),
        ({"messages": CHAT, "tools": "all"}, "tools must be a list"),
        ({"input": "hello", "previous_response_id": "r1"}, "lives with the provider"),
    ],
)
def test_a_bad_case_is_named_with_its_cause(tmp_path, row, cause):
    (tmp_path / "bad.json").write_text(json.dumps(row))
    with pytest.raises(InputError, match=rf"bad\.json.*{cause}"):
        read_cases(tmp_path / "bad.json")


def test_damaged_gzip_is_refused_and_so_is_too_much_of_it(tmp_path, monkeypatch):
    packed = gzip.compress(json.dumps(CHAT * 500).encode())
    (tmp_path / "cut").write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cut short"):
        read_cases(tmp_path / "cut")
    (tmp_path / "big").write_bytes(packed)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="over the limit"):
        read_cases(tmp_path / "big")


def test_a_case_does_not_share_the_callers_messages():
    messages = [dict(message) for message in CHAT]
    case = Case.of(messages)
    messages[0]["content"] = "changed"
    assert case.messages == CHAT
