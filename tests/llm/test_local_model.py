import json
import subprocess
import sys

import pytest

from trimtab import ConfigError, Context

MODEL = "Xenova/all-MiniLM-L6-v2"
POLICIES = {"returns": "Refunds are paid within 14 days.", "leave": "Staff have ten days of holiday a year."}


@pytest.fixture(scope="module")
def folder(hub_model):
    from huggingface_hub import try_to_load_from_cache

    return try_to_load_from_cache(MODEL, "tokenizer.json").removesuffix("tokenizer.json")


def test_a_named_model_and_its_folder_find_by_meaning(folder):
    for embedder in (MODEL, folder):
        knowledge = Context(embedder=embedder).knowledge()
        for source, text in POLICIES.items():
            knowledge.add_text(text, source=source)
        assert [found.source for found in knowledge.search("When do I get my money back?")] == ["returns"]
        assert knowledge.search("How tall is a giraffe? " * 500 + "\ud800") == []


def test_the_command_line_takes_it(tmp_path, hub_model):
    (tmp_path / "returns.txt").write_text(POLICIES["returns"])
    for words in (["add", "--file", "returns.txt"], ["search", "When do I get my money back?"]):
        command = [sys.executable, "-m", "trimtab", "memory", *words, "--store=s.db", "--embedder", MODEL, "--json"]
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert [found["text"] for found in json.loads(printed)["documents"]] == [POLICIES["returns"]]


def test_what_is_no_model_is_refused_at_once(tmp_path):
    for embedder in ("", "minilm", "./models/minilm", tmp_path / "absent"):
        with pytest.raises(ConfigError, match="neither a folder nor a hub name"):
            Context(embedder=embedder)
    with pytest.raises(ConfigError, match=r"needs tokenizer\.json and onnx/model\.onnx"):
        Context(embedder=tmp_path)
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("cut short")
    with pytest.raises(ConfigError, match="Cannot load the embedder"):
        Context(embedder=tmp_path)
