"""The keys and defaults of what is stored. A change that fails here would misread users' stores."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest

from tests.histories import History
from trimtab import Context
from trimtab.blocks import Block, Span
from trimtab.debug import Debugger, rollback
from trimtab.evaluation import replay_store
from trimtab.messages import Patch
from trimtab.store import codec
from trimtab.store.codec import ALWAYS, FORMAT, from_stored, to_stored
from trimtab.store.manifest import LoggedOutcome, Manifest
from trimtab.store.schema import calls
from trimtab.window.view import EntryForm, Insert

FORMAT_1 = {
    "Manifest": "wire keep entries envelope policy limits call tokens window output_reserve trigger zones memo=null "
    "routed={} max_tokens=null model=null unsent=false observed=false respelled=[] times=[] reused_tokens=0 "
    "reason=null decisions=[] warnings=[] dead_handles=[] summarizer_tokens=0",
    "EntryForm": "seq step body tokens patch={} added={} before=[] after=[]",
    "Patch": 'text=null results={} dropped_calls=[] drop_reasoning=false media_marker=null prefix="" suffix=""',
    "Insert": "fence pieces",
    "Block": 'kind text source="" key="" state="current" score=0 span=null origin="" edition=["",""]',
    "Memo": "segments horizon=0 floor=0 compacted_at=0 rules_crowded_out=false summarised_at=null skills=[] tools=[]",
    "Segment": "first last topics lines level=0 by_model=false",
    "Decision": 'action reason seqs=[] handle="" tool="" text=""',
    "Limits": "window input_limit output_reserve watermark",
    "Routed": 'prompt="" hidden_tools=[]',
    "Respelling": "seq body",
    "LoggedOutcome": 'input_tokens=null cached_tokens=null output_tokens=null reply="" truncated=false overflow=null '
    "error=null latency_ms=null warning=null",
    "Overflow": "limit=null input_tokens=null of_bytes=false",
    "Calibration": "model=null scale=1 offset=0 window=null ceiling=null max_bytes=null",
}
each_type = pytest.mark.parametrize("kind", FORMAT, ids=lambda kind: kind.__name__)


@each_type
def test_released_keys_keep_their_defaults_and_later_ones_are_optional(kind):
    words = (word.partition("=") for word in FORMAT_1.get(kind.__name__, "").split())
    released = {key: json.loads(default) if default else ALWAYS for key, _, default in words}
    assert {key: FORMAT[kind].get(key, "gone") for key in released} == released
    required = {key for key, default in FORMAT[kind].items() if default is ALWAYS}
    assert not released or required <= released.keys(), "old stores lack a new key, so it needs a default"


@each_type
def test_every_field_has_its_line(kind):
    keys = {codec.RENAMED.get((kind, field.name), field.name) for field in fields(kind)}
    assert keys == FORMAT[kind].keys(), "see FORMAT in store/codec.py"


@pytest.mark.parametrize(("column", "kind"), [("manifest", Manifest), ("outcome", LoggedOutcome)])
def test_what_format_1_wrote_is_written_again_the_same(column, kind):
    store = Path(__file__).parents[1] / "fixtures" / "store-1.db"
    with closing(sqlite3.connect(f"{store.as_uri()}?immutable=1", uri=True)) as connection:
        stored = [json.loads(data) for (data,) in connection.execute(f"SELECT {column} FROM {calls.name}") if data]
    assert stored and [json.loads(json.dumps(to_stored(from_stored(kind, data)))) for data in stored] == stored


def test_nested_values_come_back_with_their_types():
    block = Block("document", "冷库 \ud83d", "a.md", span=Span(3, 0, 5, 9), edition=("a.md", "2"))
    patch = Patch("", {0: None, 12: "short"}, ("call_1",))
    inserts = (Insert("documents", ("<documents>", block)),)
    entry = from_stored(EntryForm, {"seq": None, "step": -1, "body": "b", "tokens": 7})
    read = from_stored(EntryForm, json.loads(json.dumps(to_stored(replace(entry, patch=patch, after=inserts)))))
    assert (read.seq, read.patch, read.before, read.after) == (None, patch, (), inserts)
    assert read.blocks[0].span.end == 9


def test_a_changed_default_or_name_does_not_change_what_is_stored(monkeypatch):
    @dataclass
    class Later:
        depth: int = 5
        labels: tuple[str, ...] = ()

    monkeypatch.setitem(FORMAT, Later, {"level": 0, "labels": []})
    with pytest.raises(TypeError, match=r"no field for the stored keys \['level'\]"):
        to_stored(Later())
    monkeypatch.setitem(codec.RENAMED, (Later, "depth"), "level")
    assert to_stored(Later()) == {"level": 5} and to_stored(Later(0, ("a",))) == {"labels": ["a"]}
    assert from_stored(Later, {"retired": True}) == Later(0, ())


def test_a_rollback_does_not_bill_a_summary_twice():
    with Context(2000, session="s", summarizer=lambda prompt: "Cargo arrived at the harbour.") as context:
        history = History().chatter(30).user("Go on.")
        spent = history.fit(context).report.summarizer_tokens
        rollback(Debugger(context).call(1))
        spent += history.say("OK.").user("Thanks.").fit(context).report.summarizer_tokens
        assert sum(call.summarizer_tokens for call in replay_store(context.log).calls) == spent > 0
