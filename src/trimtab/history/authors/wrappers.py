"""Split a user message at its wrappers: code fences, elements, the harness's blocks and labelled tool output."""

import re
from collections.abc import Iterator

from trimtab.history.authors import harness
from trimtab.history.authors.spans import Voiced

_SEARCHED_FOR_OUTPUT = 30_000  # a harness labels output near the start of a stretch

_TOOL_OUTPUT = re.compile(
    r"""^[ \t\ufeff]*(?:
        [\[【#* ]{0,4}(?:observation|(?:tool|function|command|execution|shell|terminal)[ _](?:call[ _])?
            (?:output|result|response)s?
            |result[ ]of[ ]calling[ ][^\n:]{1,80}|stdout|stderr|exit[ ]?code
            |观察结果|(?:工具|函数|命令)(?:调用|执行)?(?:输出|结果|返回))
            (?:[ ](?:of|from|for)[ ][^\n:]{1,80}|[ ]?\([^\n)]{1,80}\))?\**[ ]?[:：\]】]
        | ran[ ]`[^\n]*`[.:]?[ \r]*$
        | \[[^\n]{1,200}\][ ]result:
    )""",
    re.I | re.M | re.X,
)
_OPENER = re.compile(
    r"""^[ \t\ufeff]*(?P<fence>`{3,}+(?=[^`\n]*$)|~{3,}) | (?P<quotes>"{3}|```)
        | <(?P<tag>[A-Za-z][\w:.-]{0,60})(?:\s[^<>]{0,2000})?/?>""",
    re.M | re.X,
)
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w:.-]{0,60})>")
_ANY_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]{0,60})(?:\s[^<>]{0,2000})?>")
# Some harnesses put the user's own words in an element, and some users mark up their own prompts.
_USERS_TAG = re.compile(
    r"user(?:[_-]?(?:query|message|input|request|prompt))?|task|query|question|feedback|rules?|instructions?|constraints"
    r"|command-args"
)
_TOOL_TAG = re.compile(r"(?:tool|function).*|observation|(?:.*[_-])?(?:output|stdout|stderr|result|notification)")
_HARNESS_TAG = re.compile(r"(?:system|local|command|ide|turn)(?:[_-].*)?|.*[_-](?:reminder|hook)")
# These run to the end of the message if they are never closed.
_UNCLOSED_TAG = re.compile(r"trimtab.*|system.*|tool.*|function.*|output|observation|documents?|environment.*")
# A harness passes on what the user typed while the agent worked, and adds a paragraph of its own.
_RELAYED = re.compile(
    r">\s*the user (?:sent|wrote|said|typed)\b[^\n]{0,80}:\s*+(.+?)(?:\n\n[^\n]*\n?)?</[\w-]+>\Z", re.I | re.S
)
_LONGEST_RELAYED = 5_000


def unwrapped(text: str) -> list[Voiced]:
    """A message's parts in order. Those in the user's voice may still hold pastes."""
    parts: list[Voiced] = []
    for part in _parts(text):
        stop = min(part.end, part.start + _SEARCHED_FOR_OUTPUT)
        if part.voice == "user" and (output := _TOOL_OUTPUT.search(text, part.start, stop)):
            return [*parts, part._replace(end=output.start()), Voiced(output.start(), len(text), "tool")]
        parts.append(part)
    return parts


def _parts(text: str) -> Iterator[Voiced]:
    last_closed = {tag[1]: tag.start() for tag in _CLOSING_TAG.finditer(text)}
    start = position = 0
    may_be_harness = True
    while True:
        if may_be_harness and (block := harness.bare_block(text, start)):
            yield block
            start = position = block.end
            continue
        if not (opener := _OPENER.search(text, position)):
            break
        position, may_be_harness = opener.end(), False
        name = opener["tag"] or ""
        if _USERS_TAG.fullmatch(name.lower()) and last_closed.get(name, -1) >= position:
            yield from _typed(text, start, opener.start())
            yield Voiced(opener.start(), position, "harness", "reminder")
            start = position
        elif (end := _wrapper_end(text, opener, last_closed)) is not None:
            yield from _typed(text, start, opener.start())
            yield from (wrapped := _wrapped(text, opener.start(), end, name.lower()))
            start = position = end
            may_be_harness = wrapped[-1].voice != "third party"
    yield from _typed(text, start, len(text))


def _typed(text: str, start: int, end: int) -> Iterator[Voiced]:
    """A stretch outside wrappers, less the closing tags of elements that hold the user's own words."""
    for closer in _CLOSING_TAG.finditer(text, start, end):
        if _USERS_TAG.fullmatch(closer[1].lower()) and text[closer.end() : closer.end() + 1] in ("", "\r", "\n", "<"):
            yield Voiced(start, closer.start(), "user")
            yield Voiced(*closer.span(), "harness", "reminder")
            start = closer.end()
    yield Voiced(start, end, "user")


def _wrapped(text: str, start: int, end: int, tag: str) -> list[Voiced]:
    if _TOOL_TAG.fullmatch(tag):
        return [Voiced(start, end, "tool")]
    if tag.startswith("trimtab") or not (_HARNESS_TAG.fullmatch(tag) or harness.names_purpose(tag)):
        return [Voiced(start, end, "third party")]
    if end - start <= _LONGEST_RELAYED and (relayed := _RELAYED.match(text, text.index(">", start), end)):
        first, last = relayed.span(1)
        before, after = Voiced(start, first, "harness", "reminder"), Voiced(last, end, "harness", "reminder")
        return [before, Voiced(first, last, "user"), after]
    return [harness.element(text, start, end, tag)]


def _wrapper_end(text: str, opener: re.Match[str], last_closed: dict[str, int]) -> int | None:
    """Return where the wrapper ends, or None if the opener is only mentioned in a sentence."""
    position = opener.end()
    if fence := opener["fence"]:
        closer = re.compile(rf"^[ \t]*{fence[0]}{{{len(fence)},}}+[ \t\r]*$", re.M).search(text, position)
        return closer.end() if closer else len(text)
    if quotes := opener["quotes"]:
        found = text.find(quotes, position)
        return found + len(quotes) if found >= 0 else None
    name = opener["tag"]
    from_harness = _UNCLOSED_TAG.fullmatch(name.lower())
    starts_line = text[max(opener.start() - 8, 0) : opener.start()].rstrip(" \t\ufeff")[-1:] in ("", "\n", ">", ":")
    if not (starts_line or from_harness or "-" in name or "_" in name):
        return None
    if opener[0].endswith("/>"):
        return position
    if last_closed.get(name, -1) < position:
        return len(text) if from_harness and (starts_line or name.startswith("trimtab")) else None
    depth = 1
    for tag in _ANY_TAG.finditer(text, position, last_closed[name]):
        if tag[2] == name:
            depth += -1 if tag[1] else 1
            if not depth:
                return tag.end()
    return last_closed[name] + len(f"</{name}>")
