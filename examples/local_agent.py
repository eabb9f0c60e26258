"""A scripted agent edits six files in a 16k window with 4k of prompt and tools, and re-reads what it cannot see.

It runs under the `local` preset, and under keep-last with the same room for input.
"""

import json
from itertools import takewhile

from trimtab import Context
from trimtab.intake.counting import load_tokenizer

WORDS = {
    "en": ("Work in small steps and test each change. ", "Raise the limits in all six modules.", "checks the range"),
    "zh": ("每次只做小改动，改完就测试。", "把六个模块里的上限都调高。", "检查范围"),
}
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("read_file", "edit_file", "run_tests")]
count = load_tokenizer(None)


def size(messages):
    return sum(4 + count(text_of(message)) for message in messages)


def text_of(message):
    calls = [call["function"] for call in message.get("tool_calls", ())]
    return message.get("content") or " ".join(f"{call['name']} {call['arguments']}" for call in calls)


def keep_last(messages, limit):
    start = 2
    while size(messages[:2] + messages[start:]) > limit:
        start += 2
    return messages[:2] + messages[start:]


def run(fit, opening, remark):
    """Returns the re-reads, and the input tokens that a prefix cache would not have served."""
    files = {f"mod{f}.py": [f"limit_{f}_{n} = clamp(10, {n})  # {remark}" for n in range(48)] for f in range(6)}
    messages, sent, reads, uncached = list(opening), [], 0, 0

    def call(name, result, **arguments):
        nonlocal sent, uncached
        id, function = f"c{len(messages)}", {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        messages.append({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": id, "content": result})
        before, sent = sent, fit(messages)
        cached = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(before, sent, strict=False))))
        uncached += size(sent[cached:])

    for line in (5, 20, 35):
        for path, lines in files.items():
            seen = "\n".join(map(text_of, sent))
            if not all(needed in seen for needed in lines):
                reads += 1
                call("read_file", "\n".join(lines), path=path)
            old, lines[line] = lines[line], lines[line].replace("(10", "(99")
            call("edit_file", "ok", path=path, old_string=old, new_string=lines[line])
            call("run_tests", "\n".join(f"tests/test_{n}.py passed" for n in range(30)))
    return reads - len(files), uncached


for language, (guide, task, remark) in WORDS.items():
    prompt = guide * (4000 // count(guide * 10) * 10)
    opening = [{"role": "system", "content": prompt}, {"role": "user", "content": task}]
    ctx = Context(window=16_000, policy="local", session=language)
    limit = ctx.fit(opening, TOOLS).report.trigger

    ours = run(lambda messages, ctx=ctx: ctx.fit(messages, TOOLS).messages, opening, remark)
    theirs = run(lambda messages, limit=limit: keep_last(messages, limit), opening, remark)
    print(f"{language}: re-reads {ours[0]} against {theirs[0]}; uncached tokens {ours[1]:,} against {theirs[1]:,}")
    assert ours[0] < theirs[0]
    assert ours[1] < theirs[1]
