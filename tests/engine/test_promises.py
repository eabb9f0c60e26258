import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engine.promises import run

SEEDS = int(os.environ.get("TRIMTAB_TEST_SEEDS", "6"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_conversations_keep_every_promise(seed, tmp_path):
    assert run(seed, tmp_path / "store.db", calls=24)


def test_random_conversations_keep_every_promise_on_postgres(postgres_store):
    assert run(1000, postgres_store, calls=20)


def test_a_process_with_another_hash_seed_sends_the_same_requests(tmp_path):
    script = (
        "import json, sys; from tests.engine.promises import run; "
        "print(json.dumps([run(seed, sys.argv[1], calls=14) for seed in (7, 11, 12)]))"
    )
    children = [
        subprocess.Popen(
            [sys.executable, "-c", script, tmp_path / f"{hash_seed}.db"],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            stdout=subprocess.PIPE,
        )
        for hash_seed in ("1", "2")
    ]
    first, second = (child.communicate()[0] for child in children)
    assert "<trimtab-data>" in json.dumps(json.loads(first))
    assert first == second
