"""Judge text that the models were not trained on: `python training/check.py`, with `-v` for each miss."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from train import HERE, read_sections

from trimtab import Context


def is_read_right(kind: str, message: str) -> bool:
    context = Context(window=8000, user="u", policy={"scopes": {"rules": {"include": ["rules"]}}})
    conversation = context.fit([{"role": "user", "content": message}]).conversation
    if kind == "errand":
        return not conversation.scope("rules").blocks
    return bool(context.memory().profile()) == (kind in ("standing", "changed"))


def is_remembered_right(case: dict[str, Any]) -> bool:
    context = Context(window=32_000, user="u")
    said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(case["said"])]
    context.fit(said, session="earlier")
    sent = context.fit([{"role": "user", "content": case["asked"]}], session="later").messages[-1]["content"]
    return all(text in sent for text in case["wanted"]) and not any(text in sent for text in case["unwanted"])


def verdicts() -> Iterator[tuple[str, str, object, bool]]:
    for path in sorted((HERE / "held_out").glob("*.txt")):
        for kind, line in read_sections(path):
            yield path.stem.split(".")[1], kind, line, is_read_right(kind, line.replace("\\n", "\n"))
    for case in map(json.loads, (HERE / "held_out/sessions.jsonl").read_text(encoding="utf-8").splitlines()):
        yield case["language"], f"sessions: {case['kind']}", case, is_remembered_right(case)


if __name__ == "__main__":
    kinds = defaultdict(list)
    for language, kind, case, is_right in verdicts():
        kinds[kind, language].append(None if is_right else case)
    print("| Kind | Language | Cases | Wrong |\n|---|---|---|---|")
    for (kind, language), cases in sorted(kinds.items()):
        wrong = list(filter(None, cases))
        print(f"| {kind} | {language} | {len(cases)} | {len(wrong)} |")
        for case in wrong if "-v" in sys.argv else ():
            print(f"    {case!r}")
