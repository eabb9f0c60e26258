"""Judge whole messages that the scorer was not trained on: `python training/check.py`, with `-v` for each miss."""

import sys
from collections import defaultdict

from train import HERE, read_sections

from trimtab import Context


def is_right(kind: str, message: str) -> bool:
    context = Context(window=8000, user="u", policy={"scopes": {"rules": {"include": ["rules"]}}})
    conversation = context.fit([{"role": "user", "content": message}]).conversation
    if kind == "errand":
        return not conversation.scope("rules").blocks
    return bool(context.memory().profile()) == (kind in ("standing", "changed"))


if __name__ == "__main__":
    print("| Language | Kind | Messages | Wrong |\n|---|---|---|---|")
    for path in sorted((HERE / "held_out").glob("*.txt")):
        kinds = defaultdict(list)
        for kind, line in read_sections(path):
            kinds[kind].append(line.replace("\\n", "\n"))
        for kind, messages in kinds.items():
            wrong = [message for message in messages if not is_right(kind, message)]
            print(f"| {path.stem.split('.')[1]} | {kind} | {len(messages)} | {len(wrong)} |")
            for message in wrong if "-v" in sys.argv else ():
                print(f"    {message!r}")
