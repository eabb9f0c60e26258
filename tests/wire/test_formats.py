import base64
import copy
import random
import struct
import zlib

import pytest
from anthropic.types import Message as SdkMessage
from openai.types.responses import ResponseOutputMessage

from tests.validators import check_anthropic, check_chat, check_mistral, check_qwen, check_responses
from trimtab.errors import InputError
from trimtab.jsonio import canonical, canonical_digest, compact, digest, plain
from trimtab.messages import Patch
from trimtab.wire import WIRES, detect

CHAT, ANTHROPIC, RESPONSES = WIRES["chat"], WIRES["anthropic"], WIRES["responses"]
NOISE = random.Random(1).randbytes(30_000)
SEALED = base64.b64encode(NOISE[:3000]).decode()
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 840, 560) + NOISE).decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
THINKING = {"type": "thinking", "thinking": "Check first.", "signature": SEALED}
HOUR, MINUTES = {"type": "ephemeral", "ttl": "1h"}, {"type": "ephemeral"}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def use(call_id, kind="tool_use", **more):
    return {"type": kind, "id": call_id, "name": "look", "input": {"q": "订单"}, **more}


def result(call_id, content="ok", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def pdf(pages, compressed):
    objects = b"<</Type /Pages>>" + b"<</Type /Page>>" * pages
    if compressed:
        objects = b"<</Type/ObjStm/Filter/FlateDecode>>stream\n" + zlib.compress(objects) + b"\nendstream"
    return base64.b64encode(b"%PDF-1.7\n" + objects).decode()


@pytest.mark.parametrize(
    ("wire", "raw"),
    [
        (ANTHROPIC, user(IMAGE)),
        (ANTHROPIC, user(result("a", [text("shot"), IMAGE]))),
        (RESPONSES, user({"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"})),
        (CHAT, user({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}})),
    ],
)
def test_images_are_priced_by_their_size_and_can_be_replaced(wire, raw):
    message = wire.read(raw)
    assert message.opaque_tokens == 30 * 20
    assert message.media_bytes >= len(PNG)
    after = wire.read(wire.patch(raw, Patch(media_marker="[image]")))
    assert (after.opaque_tokens, after.media_bytes) == (0, 0)
    assert "[image]" in repr(after)


@pytest.mark.parametrize("compressed", [False, True])
def test_pdfs_are_priced_by_their_pages(compressed):
    def tokens(pages):
        document = {"type": "document", "source": {"type": "base64", "data": pdf(pages, compressed)}}
        return ANTHROPIC.read(user(result("a", [document]))).opaque_tokens

    assert tokens(40) == 40 * tokens(1) > 0


@pytest.mark.parametrize(
    ("wire", "raw"),
    [
        (ANTHROPIC, assistant(THINKING, {"type": "redacted_thinking", "data": SEALED})),
        (ANTHROPIC, assistant({"type": "x_tool_result", "tool_use_id": "s", "content": [{"encrypted_x": SEALED}]})),
        (ANTHROPIC, assistant({"type": "web_fetch_tool_result", "tool_use_id": "s", "content": {"content": IMAGE}})),
        (ANTHROPIC, user({"type": "document", "source": {"type": "content", "content": [IMAGE]}})),
        (RESPONSES, {"type": "reasoning", "summary": [], "encrypted_content": SEALED}),
        (RESPONSES, {"type": "compaction", "encrypted_content": SEALED}),
        (RESPONSES, {"type": "image_generation_call", "id": "ig", "result": PNG}),
        (RESPONSES, {"type": "computer_call_output", "call_id": "c", "output": {"image_url": f"data:;base64,{PNG}"}}),
        (CHAT, user({"type": "hologram", "data": SEALED})),
    ],
)
def test_base64_and_ciphertext_are_an_allowance_and_never_text(wire, raw):
    message = wire.read(raw)
    assert len(repr(message)) < 400
    assert 0 < message.opaque_tokens < 2000


def test_signed_thinking_goes_whole_and_unsigned_thinking_stays():
    raw = assistant(THINKING, {"type": "redacted_thinking", "data": "x"}, text("Looking."), use("a"))
    assert ANTHROPIC.read(raw).bound_reasoning
    assert ANTHROPIC.read(raw).calls[0].arguments == '{"q":"订单"}'
    assert ANTHROPIC.patch(raw, Patch(drop_reasoning=True)) == assistant(text("Looking."), use("a"))
    assert ANTHROPIC.patch(raw, Patch(text="L"))["content"][:2] == raw["content"][:2]
    assert ANTHROPIC.patch(assistant(THINKING), Patch(drop_reasoning=True)) is None
    assert not ANTHROPIC.read(assistant({**THINKING, "signature": ""}, text("Hi"))).bound_reasoning


def test_citations_by_position_go_with_an_edit():
    raw = assistant(text("Green.", citations=[{"type": "char_location", "document_index": 0}]))
    assert ANTHROPIC.read(raw).bound_reasoning
    assert ANTHROPIC.patch(raw, Patch(drop_reasoning=True)) == assistant(text("Green."))


def test_a_suffix_goes_inside_the_last_result_while_a_server_tool_is_pending():
    answer = ANTHROPIC.patch(user(result("a"), result("b", [text("two")])), Patch(suffix="Recalled"))
    check_anthropic(
        {"messages": [user(text("Go")), assistant(use("s", "server_tool_use"), use("a"), use("b")), answer]}
    )
    assert [one.text for one in ANTHROPIC.read(answer).results] == ["ok", "two\n\nRecalled"]


def test_what_depends_on_an_earlier_message_is_glued():
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    from_code = use("a", caller={"type": "code_execution_20250825", "tool_id": "s"})
    for block in found, from_code:
        assert ANTHROPIC.read(assistant(block)).glued
        assert not ANTHROPIC.read(assistant(use("s", "server_tool_use"), block)).glued
    assert RESPONSES.read({"type": "program_output", "call_id": "p", "result": "1"}).glued
    assert RESPONSES.read({"type": "mcp_call", "id": "m", "approval_request_id": "r"}).glued


def test_a_compaction_block_is_anchored_unless_it_failed():
    assert ANTHROPIC.read(assistant({"type": "compaction", "content": "So far"})).anchored
    assert not ANTHROPIC.read(assistant({"type": "compaction", "content": None})).anchored
    assert RESPONSES.read({"type": "compaction", "encrypted_content": "x"}).anchored


def test_cache_markers_keep_their_lifetimes_and_order():
    raw = user(text("a"), {**IMAGE, "cache_control": HOUR}, text("b", cache_control=MINUTES, extra=1))
    patched = ANTHROPIC.patch(raw, Patch(text="c", media_marker="[image]", prefix="Note"))
    assert patched == user(text("Note"), text("[image]", cache_control=HOUR), text("c", cache_control=MINUTES))
    shortened = ANTHROPIC.patch(user(result("a", cache_control=HOUR, extra=1)), Patch(results={0: "cut"}))
    assert shortened == user(result("a", "cut", cache_control=HOUR, extra=1))


@pytest.mark.parametrize("seed", range(40))
def test_any_patch_leaves_an_anthropic_request_valid_and_its_input_unchanged(seed):
    rng = random.Random(seed)
    ids = ["a", "b", "c"][: rng.randint(1, 3)]
    contents = ["ok", "", [text("ok")], [IMAGE], [text("x"), IMAGE, text("y", cache_control=MINUTES)]]
    asking = assistant(*rng.choice([[], [THINKING]]), *rng.choice([[], [text("On it.")]]), *map(use, ids))
    answering = user(*(result(one, rng.choice(contents)) for one in ids), *rng.choice([[], [IMAGE], [text("Also")]]))
    before = copy.deepcopy([asking, answering])
    dropped = tuple(rng.sample(ids, rng.randrange(len(ids))))
    results = {at: None if one in dropped else rng.choice(["cut", ""]) for at, one in enumerate(ids)}
    prose = rng.choice([None, "", "new"])
    patched = [
        ANTHROPIC.patch(asking, Patch(prose, dropped_calls=dropped, drop_reasoning=rng.random() < 0.5)),
        ANTHROPIC.patch(answering, Patch(prose, results, media_marker=rng.choice([None, "[m]"]), suffix="More")),
    ]
    check_anthropic({"messages": [user(text("Go")), *patched]})
    assert ANTHROPIC.read(patched[1]).results[-1].text.endswith("More")
    assert [asking, answering] == before


CALLS = [
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "c", "name": "f", "input": "x"},
    {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
    {"type": "local_shell_call", "id": "l", "call_id": "c", "action": {"command": ["ls"]}},
    {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file", "path": "a"}},
    {"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}},
    {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {}},
    {"type": "mcp_approval_request", "id": "c", "name": "f", "arguments": "{}"},
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call["type"])
def test_every_kind_of_call_can_be_answered_patched_and_dropped(call):
    (answer,) = RESPONSES.answers(RESPONSES.read(call).calls, [call], "No result.")
    (read,) = RESPONSES.read(answer).results
    patched = RESPONSES.patch(answer, Patch(results={0: "cut"}, suffix="More"))
    check_responses({"input": [RESPONSES.user_message("Go"), call, patched]})
    assert read.call_id == "c"
    assert read.editable == (call in CALLS[:5])
    assert RESPONSES.read(patched).results[0].text == ("cut\n\nMore" if read.editable else "")
    assert RESPONSES.patch(call, Patch(dropped_calls=("c",))) is None
    assert RESPONSES.patch(answer, Patch(results={0: None})) is None


@pytest.mark.parametrize("body", [{"input": "你好", "x": 1}, {"input": ""}, {"prompt": {"id": "p"}}])
def test_input_that_is_not_a_list_comes_out_as_it_went_in(body):
    assert RESPONSES.build(body, RESPONSES.parse(body).history) == body
    assert RESPONSES.build(body, [RESPONSES.user_message("new")])["input"] == [{"role": "user", "content": "new"}]


@pytest.mark.parametrize(
    ("wire", "body", "remote"),
    [
        (RESPONSES, {"input": "a", "previous_response_id": "r"}, True),
        (RESPONSES, {"conversation": {"id": "c"}}, True),
        (RESPONSES, {"input": [{"id": "msg_1"}]}, True),
        (RESPONSES, {"input": [{"id": "m", "role": "user", "content": "a"}], "previous_response_id": None}, False),
        (ANTHROPIC, {"messages": [], "thread": {"type": "continue"}}, True),
        (ANTHROPIC, {"messages": [], "tools": [{"type": "wait_20261101"}]}, True),
        (ANTHROPIC, {"messages": [], "container": "c"}, False),
    ],
)
def test_history_on_the_providers_side_is_recognised(wire, body, remote):
    assert wire.parse(body).remote is remote


def test_instructions_are_added_last_and_counted_with_the_output_schema():
    schema = {"type": "json_schema"}
    body = {"messages": [], "system": [text("Be brief.", cache_control=HOUR)], "output_config": {"format": schema}}
    assert ANTHROPIC.prompt_texts(ANTHROPIC.instruct(body, "Cite.")) == ["Be brief.", "Cite.", schema]
    body = {"input": "Hi", "instructions": "Be brief.", "text": {"format": schema}}
    assert RESPONSES.prompt_texts(RESPONSES.instruct(body, "Cite.")) == ["Be brief.\n\nCite.", schema]


def test_identity_survives_a_round_trip_through_the_sdks():
    blocks = [text("On it."), use("a")]
    dumped = SdkMessage.construct(content=[blocks[0], use("a", caller={"type": "direct"})]).model_dump()["content"]
    assert ANTHROPIC.identity(assistant(*dumped)) == ANTHROPIC.identity(assistant(*blocks))
    marked = user(result("a", [text("ok", cache_control=HOUR)], is_error=False))
    assert ANTHROPIC.identity(marked) == ANTHROPIC.identity(user(result("a")))
    assert ANTHROPIC.identity(user(result("a", is_error=True))) != ANTHROPIC.identity(user(result("a")))
    part = {"type": "output_text", "text": "Hi", "annotations": []}
    item = ResponseOutputMessage(id="m", role="assistant", status="completed", type="message", content=[part])
    forms = plain(item), item.model_dump(), {"id": "m", "role": "assistant", "content": "Hi"}
    assert all(RESPONSES.identity(form) == RESPONSES.identity(forms[0]) for form in forms)
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    streamed = {"role": "assistant", "content": "", "annotations": [], "tool_calls": [{**call, "index": 0}]}
    assert CHAT.identity(streamed) == CHAT.identity({"role": "assistant", "content": None, "tool_calls": [call]})


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ([], "chat"),
        ([user(text("Hi"))], "chat"),
        ([assistant({"type": "thinking", "thinking": [text("Mistral's")]})], "chat"),
        ({"system": "x", "messages": [{"role": "tool", "content": ""}]}, "chat"),
        ({"system": "x", "messages": []}, "anthropic"),
        ([user(IMAGE)], "anthropic"),
        ([assistant(use("a"))], "anthropic"),
        ({"input": "Hi"}, "responses"),
        ([CALLS[0]], "responses"),
    ],
)
def test_the_format_is_detected(given, name):
    assert detect(given).name == name


@pytest.mark.parametrize("wire", WIRES.values(), ids=list(WIRES))
def test_a_malformed_message_is_read_or_refused_by_name(wire):
    rng = random.Random(2)
    samples = [assistant(THINKING, use("a")), user(result("a", [IMAGE]), text("x")), *CALLS]
    samples += RESPONSES.answers([RESPONSES.read(CALLS[2]).calls[0]], [CALLS[2]], "x")

    def damage(value):
        if rng.random() < 0.1:
            return rng.choice([None, 3, "x", [], [1], {}, {"type": []}])
        if isinstance(value, dict):
            return {key: damage(child) for key, child in value.items()}
        return list(map(damage, value)) if isinstance(value, list) else value

    refused = 0
    for _ in range(1500):
        raw = {key: damage(child) for key, child in rng.choice(samples).items()}
        try:
            compact(wire.identity(raw))
            wire.read(raw)
        except InputError:
            refused += 1
        else:
            wire.patch(raw, Patch(text="x", results={0: "y"}, media_marker="m", drop_reasoning=True))
    assert 0 < refused < 1500


ASK = {"role": "user", "content": "Go"}
CHAT_CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}
CHAT_RESULT = {"role": "tool", "tool_call_id": "a", "content": "ok"}


@pytest.mark.parametrize(
    ("check", "messages", "problem"),
    [
        (check_chat, [ASK, CHAT_CALL, ASK], "must be followed"),
        (check_chat, [ASK, CHAT_RESULT], "without its call"),
        (check_qwen, [ASK, {"role": "system", "content": "x"}], "at the beginning"),
        (check_mistral, [ASK, CHAT_CALL, CHAT_RESULT, ASK], "alternate"),
        (check_anthropic, [assistant(text("Hi")), ASK], "first message"),
        (check_anthropic, [ASK, assistant(use("a")), user(text("x"), result("a"))], "come first"),
        (check_anthropic, [user(text("a", cache_control=MINUTES), text("b", cache_control=HOUR))], "1h"),
        (check_anthropic, [user(text(""))], "non-empty"),
        (check_responses, [ASK, {"type": "reasoning", "summary": []}, ASK], "following item"),
        (check_responses, [ASK, CALLS[0]], "No tool output"),
    ],
)
def test_the_validators_refuse_what_providers_refuse(check, messages, problem):
    with pytest.raises(AssertionError, match=problem):
        check({"messages": messages, "input": messages})


@pytest.mark.parametrize(
    "value",
    [
        {"b": "".join(map(chr, range(0x2100))) + "我😀", "a": [{"z": None, "é": True, "A": -(10**30)}, (), {}]},
        {"input": {"rate": 1e-07, "big": 1e22, "whole": 2.0, "odd": float("inf")}},
        {"content": "half a pair \ud83d"},
    ],
)
def test_a_message_keeps_the_identity_that_stores_know_it_by(value):
    assert canonical_digest(value) == digest(canonical(value))
