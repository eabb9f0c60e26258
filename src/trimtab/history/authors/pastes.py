"""Tell the lines that a user typed from those that they pasted."""

import re
from collections.abc import Iterator
from itertools import islice

from trimtab.history.scorer import LIKELY, score
from trimtab.text.sentences import LETTER_OR_DIGIT, Offsets, sentences_between

# Nobody types this much: past it, only the opening and closing paragraphs count as the user's.
_MOST_TYPED = 30_000
# The longest paragraph that is taken for the user's remark on a paste.
_LONGEST_REMARK = 600
# A body on the same line as its introduction is a paste from this many UTF-8 bytes, unless the scorer is sure.
_SHORTEST_INLINE_PASTE = 120
_INTRODUCES, _SURE = 0.65, 0.85  # above even odds: words wrongly taken for a paste lose their place among the rules
_SHORTEST_PASTE = 20
# With no introduction, a paragraph is a paste if its sentences score this on average. Less will do between a
# salutation and a signature, and far less before a closing line such as "Is this a scam?".
_PASTED, _PASTED_IF_A_LETTER, _PASTED_IF_ASKED_ABOUT = 0.6, 0.35, 0.05
_SENTENCES_SAMPLED = 6
_LONGEST_LEAD = 150

_MACHINE_LINE = re.compile(
    r"""[ \t]*+(?:
        > | \$[ ] | \| | [{}] | \[[ ]*(?:[\[{"]|$) | \],?$ | "[^"\n]*"(?:[ ]?:|,$) | // | /\* | @@ | \+\+\+ | <[!?/]
        | \[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d | \[?\d\d:\d\d:\d\d | [A-Z][a-z]{2}[ ]+\d+[ ]\d\d:\d\d:\d\d
        | \[?(?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL|FAILED|PASSED)\b | npm[ ](?:ERR|WARN) | (?:error|fatal)[:\[]
        | Traceback[ ]\( | File[ ]" | at[ ][\w.$<>]+[ ]?\(\S+[:.]\S+\) | Caused[ ]by:
        | [\w.]*Error: | [\w.]+Exception:
        | [\w./-]+\.\w+:\d+: | diff[ ]--git | (?:def|class|function|func|fn)[ ]\w+(?:\(|:$) | \#include
        | import[ ][\w.]+;?$ | from[ ][\w.]+[ ]import[ ] | (?:const|let|var)[ ]\w+[ ]= | [^\n]*(?:\{|\);)$
    )""",
    re.X,
)
_INLINE_JSON = re.compile(r'[:：][ ]*(?=\[?\{[ ]*"[^\n]{80})')
_EMAIL_HEADER = re.compile(
    r"(?:From|Subject|发件人|主题)[:：].*\n"
    r"(?:To|From|Sent|Date|Cc|Subject|收件人|发件人|发送时间|日期|主题)[:：]"
    r"|-+ ?(?:Original|Forwarded) [Mm]essage|Begin forwarded message|On .{5,100} wrote:"
    r"|Dear .{2,40},\r?\n|尊敬的.{1,20}[:：]"
)
_SALUTATION = re.compile(r"(?:(?:hi|hello|hey|dear)\b[\w .]{0,30}[,!]|\w{1,8}[您你]好[:：，！]?)[ \r]*\n", re.I)
_SIGN_OFF = re.compile(
    r"^(?:(?:best|kind|warm) regards|regards|best|sincerely|cheers|thanks|此致|祝好)[,，]?\r?\n"
    r"(?:\S.{0,60}(?:\n|\Z)){1,4}",
    re.I | re.M,
)
# A retrieval template or a marked file: the line that opens its material, and the line that follows it.
_TEMPLATES = (
    (
        re.compile(
            r"(?:context:|context information is below|(?:use|answer) [^\n]{0,60}following [^\n]{0,30}context\b"
            r"|(?:已知信息|参考资料|参考信息|上下文)[:：])",
            re.I,
        ),
        re.compile(r"^(?=(?:question|query|问题)[:：]|根据(?:上述|以上))", re.I | re.M),
    ),
    (re.compile(r"\[file content begin\]"), re.compile(r"\[file content end\]")),
    (re.compile(r"[-=]{3,} ?[\w./-]{1,200}\.\w+ ?[-=]{3}"), re.compile(r"^[-=]{3,} ?end\b.*", re.I | re.M)),
)
_LIST_ITEM = re.compile(r"[ \t]*(?:[-*•]|\d{1,2}[.)])[ ]")
_COLON = re.compile(r"：|:(?=\s|$|[一-鿿])")
_DIVIDER = re.compile(r"\s*(-{3,}|={3,}|\*{3,}|'''|[“「\"])")
_CLOSING_QUOTE = {"“": "”", "「": "」"}
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n\s*")
_REMARK = re.compile(
    r"""[?？]\s*\Z | \b(?:for[ ]me|above|summary|btw|by[ ]the[ ]way|from[ ]now[ ]on|going[ ]forward)\b
        | \A(?:please[ ])?(?:summari[sz]e|translate|explain|rewrite|draft|write|fix|give|tell|list|reply|answer|keep|
            also|and|so|ok|okay|now|anyway|remember|can[ ]you|could[ ]you)\b
        | 帮我 | 上面|以上(?:内容|是)|上述|总结|翻译|概括|另外|对了|顺便|记住|以后""",
    re.I | re.X,
)


def typed_lines(text: str, stretches: list[Offsets]) -> Iterator[Offsets]:
    """The lines, or parts of lines, that the user wrote in these stretches of a message."""
    stretches = [(start, end) for start, end in stretches if LETTER_OR_DIGIT.search(text, start, end)]
    if sum(end - start for start, end in stretches[1:-1]) > _MOST_TYPED:
        del stretches[1:-1]  # a pasted document with code or markup of its own
    for stretch in stretches:
        for start, end in _typed_parts(text, *stretch):
            yield from _own_lines(text, start, end)


def _typed_parts(text: str, start: int, end: int) -> Iterator[Offsets]:
    if end - start <= _MOST_TYPED:
        yield start, end
        return
    opening = _BLANK_LINE.search(text, start, start + _MOST_TYPED // 10)
    cut = opening.start() if opening else text.rfind("\n", start, start + _LONGEST_REMARK)
    if cut < 0 and (colon := _COLON.search(text, start, start + _LONGEST_REMARK)):
        cut = colon.end()
    yield start, max(cut, start)
    yield _closing_remark(text, start, end), end


def _own_lines(text: str, start: int, end: int) -> Iterator[Offsets]:
    in_machine_text, templates = False, dict(_TEMPLATES)
    has_spoken, opens_paragraph = False, True
    while start < end:
        stop = text.find("\n", start, end)
        stop = end if stop < 0 else stop
        line = text[start:stop].rstrip().removeprefix("\ufeff")
        resume = stop + 1
        if not line:
            in_machine_text = False
        elif _EMAIL_HEADER.match(text, start, end) or (has_spoken and _SALUTATION.match(text, start, end)):
            resume = max(resume, _paste_end(text, start, end))
        elif after := _material_end(text, start, end, templates):
            resume = max(resume, after)
        elif _MACHINE_LINE.match(line) or (in_machine_text and line[:1].isspace()):
            in_machine_text = True
        else:
            in_machine_text = False
            if (body := _paste_start(text, start, stop, end)) is not None:
                stop, resume = body, _paste_end(text, body, end)
            elif opens_paragraph and (after := _bare_paste_end(text, start, end, has_spoken)):
                stop, resume = start, max(resume, after)
            elif data := _INLINE_JSON.search(text, start, stop):
                yield start, data.end()
                start = max(text.rfind("}", start, stop), text.rfind("]", start, stop)) + 1
                start = start if start > data.end() else stop
            yield start, stop
        # The line after the user's first may open a paste with no gap before it.
        opens_paragraph = not (line and has_spoken)
        start, has_spoken = resume, has_spoken or bool(line)


def _material_end(text: str, start: int, end: int, templates: dict[re.Pattern[str], re.Pattern[str]]) -> int | None:
    """Return where a template's material ends, if this line opens it. A template with no end is not sought again."""
    for opener in [opener for opener in templates if opener.match(text, start, end)]:
        if closer := templates[opener].search(text, start + 1, end):
            return closer.end()
        del templates[opener]
    return None


def _paste_start(text: str, start: int, stop: int, end: int) -> int | None:
    """Return where a paste begins, if this line introduces one."""
    if _LIST_ITEM.match(text, start, stop):
        return None
    for colon in islice(_COLON.finditer(text, start, stop), _SENTENCES_SAMPLED):
        rest = text[colon.end() : min(stop, colon.end() + _SHORTEST_INLINE_PASTE)]
        is_long = len(rest.encode(errors="replace")) >= _SHORTEST_INLINE_PASTE
        set_apart = is_long or not rest.strip()
        if not set_apart and _DIVIDER.match(text, colon.end(), end):
            continue  # a short quotation stays in the sentence that names its speaker
        # One word is as often a heading over the user's own text.
        is_heading = (lead := text[start : min(colon.start(), start + _LONGEST_LEAD)]).isascii() and lead.isalpha()
        if _introduces(text, start, colon.end()) > (_INTRODUCES if set_apart and not is_heading else _SURE):
            return colon.end()
    may_introduce = 0 < stop - start <= _LONGEST_LEAD and end - stop > _SHORTEST_PASTE
    return stop if may_introduce and _introduces(text, start, stop) > _SURE else None


def _introduces(text: str, start: int, end: int) -> float:
    """How likely the words before `end` are to hand over someone else's text."""
    lead = list(sentences_between(text, max(start, end - _LONGEST_LEAD), end))[-2:]
    return max((score(text[first:last]).introduces for first, last in lead), default=0)


def _bare_paste_end(text: str, start: int, end: int, has_spoken: bool) -> int | None:
    """Return where the user's words resume, if the paragraph that opens here reads as someone else's."""
    blank = _BLANK_LINE.search(text, start, end)
    stop = blank.start() if blank else end
    if not (has_spoken or blank) and len(list(islice(sentences_between(text, start, stop), 2))) < 2:
        return None  # one sentence by itself is the commonest message, and too little to judge by
    sign_off = _SIGN_OFF.search(text, start, end) if _SALUTATION.match(text, start, end) else None
    if sign_off and _pasted(text, start, sign_off.end()) > _PASTED_IF_A_LETTER:
        return sign_off.end()
    pasted = _pasted(text, start, stop)
    if pasted > _PASTED_IF_ASKED_ABOUT and not has_spoken:
        remark = _closing_remark(text, start, end)
        if remark < end and _introduces(text, remark, end) > LIKELY:
            return remark
    return stop if pasted > _PASTED else None


def _pasted(text: str, start: int, end: int) -> float:
    sampled = islice(sentences_between(text, start, end), _SENTENCES_SAMPLED)
    scores = [score(text[first:last]).pasted for first, last in sampled]
    return sum(scores) / len(scores) if scores else 0


def _paste_end(text: str, start: int, end: int) -> int:
    """Return where the user's own words resume after a paste."""
    if (divider := _DIVIDER.match(text, start, end)) and not _EMAIL_HEADER.match(text, start, end):
        closer = _CLOSING_QUOTE.get(divider[1], divider[1])
        if (found := text.rfind(closer, divider.end(), end)) >= 0:
            return found + len(closer)
    start = end - len(text[start:end].lstrip())
    if _MACHINE_LINE.match(text[start:end].partition("\n")[0].rstrip()):
        blank = _BLANK_LINE.search(text, start, end)
        return blank.end() if blank else _closing_remark(text, start, end, re.compile(r"\n"))
    if sign_offs := list(_SIGN_OFF.finditer(text, start, end)):
        return sign_offs[-1].end()
    return _closing_remark(text, start, end)


def _closing_remark(text: str, start: int, end: int, gap: re.Pattern[str] = _BLANK_LINE) -> int:
    """Return the start of a last paragraph that speaks to the assistant, or `end` if there is none."""
    last = start + len(text[start:end].rstrip())
    gaps = list(gap.finditer(text, max(start, last - _LONGEST_REMARK), last))
    if not gaps or _pasted(text, opening := gaps[-1].end(), last) > LIKELY:
        return end
    closing = score(text[opening:last])
    speaks_to_assistant = _REMARK.search(text[opening:last]) or max(closing.task, closing.introduces) > LIKELY
    return opening if speaks_to_assistant else end
