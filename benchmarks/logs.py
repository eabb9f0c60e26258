"""How many kinds of error line the excerpt of a log shows: python benchmarks/logs.py LOG LABELS [LOG LABELS]...

LABELS is a CSV with a row for each line of the log, and the columns Level and EventId, as Loghub publishes it.
"""

import csv
import sys
from pathlib import Path

from trimtab import Context

WINDOWS = (8000, 32_000, 48_000, 128_000)
CALL = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": '{"command": "cat app.log"}'}}


def shown_lines(log, window):
    messages = [
        {"role": "user", "content": "Anything wrong in this log?"},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": log},
    ]
    return set(Context(window).fit(messages).messages[-1]["content"].splitlines())


def main(paths):
    for log_path, labels_path in zip(paths[::2], paths[1::2], strict=True):
        log, kinds = Path(log_path).read_text("utf-8"), {}
        labels = csv.DictReader(Path(labels_path).read_text("utf-8").splitlines())
        for line, label in zip(log.splitlines(), labels, strict=True):
            if label.get("Level", "").lower() in ("error", "severe", "fatal", "e", "f"):
                kinds.setdefault(label["EventId"], set()).add(line)
        views = (shown_lines(log, window) for window in WINDOWS)
        cells = [len(kinds), *(sum(bool(lines & view) for lines in kinds.values()) for view in views)]
        print(f"| {Path(log_path).stem} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main(sys.argv[1:])
