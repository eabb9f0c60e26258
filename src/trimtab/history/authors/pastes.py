"""Tell the lines that a user typed from those that they pasted."""

import re
from collections.abc import Iterator

from trimtab.text.sentences import LETTER_OR_DIGIT, Span

# Nobody types this much: past it, only the opening and closing paragraphs count as the user's.
_MOST_TYPED = 30_000
# The longest paragraph that is taken for the user's remark on a paste.
_LONGEST_REMARK = 600
# A body on the same line as its introduction is a paste from this many UTF-8 bytes.
_SHORTEST_INLINE_PASTE = 120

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
_SIGN_OFF = re.compile(
    r"^(?:(?:best|kind|warm) regards|regards|best|sincerely|cheers|thanks|此致|祝好)[,，]?\r?\n"
    r"(?:\S.{0,60}(?:\n|\Z)){1,4}",
    re.I | re.M,
)
_DOCUMENT = (
    r"(?:doc|document|documentation|article|e-?mail|letter|message|text|log|output|trace|traceback|error|transcript|"
    r"report|contract|file|page|readme|post|review|excerpt|passage|essay|draft|content|thread|ticket|json|snippet|code|"
    r"paragraph|memo|reply|response|handbook|manual|agreement|abstract|story|minute)s?"
)
_DOCUMENT_ZH = (
    "(?:文档|文章|邮件|来信|日志|输出|报错|记录|报告|合同|文件|网页|原文|全文|正文|"
    "内容|文本|文字|材料|资料|代码|评论|纪要|通知|公告|手册|消息|留言)"
)
_INTRODUCTION = re.compile(
    rf"""\b(?:here(?:['’]?s|[ ]is|[ ]are)|below[ ](?:is|are)|this[ ]is|the[ ]following|past(?:ed|ing)|attached|
            (?:got|received|found|sent|read|review|check|see|at)[ ](?:me[ ])?th(?:is|ese))\b
            [^.:!?\n]{{0,50}}\b{_DOCUMENT}\b
        | \b(?:summari[sz]e|translate|proofread|rewrite|paraphrase)[ ](?:this|these|the)\b
        | \b{_DOCUMENT}[ ](?:below|says|said|reads|follows)\b
        | \b(?:they|he|she|customer|client|vendor)[ ](?:wrote|sent)\b
        | \b(?:(?:got|received)[ ]this|fyi),?[ ]from\b | \b(?:forward(?:ed|ing)[ ](?:this|from)|fwd)\b
        | \b(?:search[ ]results?|results?[ ]of[ ]the[ ](?:\w+[ ])?search|(?:tool|command)[ ](?:\S+[ ])?returned)\Z
        | \A(?:the[ ])?(?:contents?[ ]of[ ]\S+\.\w|output[ ]of\b)
        | 发来的[^，。：\n]{{0,6}}\Z | \A转发一下 | (?:搜索|检索)结果\Z | 看[看下]这[个段条]\Z
        | (?:以下|下面|这是|这段|这篇|这封|这份|附上|粘贴)[^。：\n]{{0,25}}{_DOCUMENT_ZH} | {_DOCUMENT_ZH}(?:如下|里写)
        | (?:总结|翻译|润色|概括)(?:一下)?(?:以下|下面|这)""",
    re.I | re.X,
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
_OWN_RULES = re.compile(
    r"\b(?:rules?|requirements|constraints|preferences|instructions|conventions|I want|always|never|whenever)\b"
    r"|要求|规则|规矩|约束|偏好|注意|以后",
    re.I,
)
_COLON = re.compile(r"：|:(?=\s|$|[一-鿿])")
_DIVIDER = re.compile(r"\s*(-{3,}|={3,}|\*{3,}|'''|[“「\"])")
_CLOSING_QUOTE = {"“": "”", "「": "」"}
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n\s*")
_REMARK = re.compile(
    r"""[?？]\s*\Z | \b(?:I|me|my|above|summary|btw|by[ ]the[ ]way|from[ ]now[ ]on|going[ ]forward)\b
        | \A(?:please[ ])?(?:summari[sz]e|translate|explain|rewrite|draft|write|fix|give|tell|list|reply|answer|keep|
            also|and|so|ok|okay|now|anyway|remember|can[ ]you|could[ ]you)\b
        | 我(?!们|司|方) | 上面|以上(?:内容|是)|上述|总结|翻译|概括|另外|对了|顺便|记住|以后""",
    re.I | re.X,
)


def typed_lines(text: str, stretches: list[Span]) -> Iterator[Span]:
    """The lines, or parts of lines, that the user wrote in these stretches of a message."""
    stretches = [(start, end) for start, end in stretches if LETTER_OR_DIGIT.search(text, start, end)]
    if sum(end - start for start, end in stretches[1:-1]) > _MOST_TYPED:
        del stretches[1:-1]  # a pasted document with code or markup of its own
    for stretch in stretches:
        for start, end in _typed_parts(text, *stretch):
            yield from _own_lines(text, start, end)


def _typed_parts(text: str, start: int, end: int) -> Iterator[Span]:
    if end - start <= _MOST_TYPED:
        yield start, end
        return
    opening = _BLANK_LINE.search(text, start, start + _MOST_TYPED // 10)
    cut = opening.start() if opening else text.rfind("\n", start, start + _LONGEST_REMARK)
    if cut < 0 and (colon := _COLON.search(text, start, start + _LONGEST_REMARK)):
        cut = colon.end()
    yield start, max(cut, start)
    yield _closing_remark(text, start, end), end


def _own_lines(text: str, start: int, end: int) -> Iterator[Span]:
    in_machine_text, templates = False, dict(_TEMPLATES)
    while start < end:
        stop = text.find("\n", start, end)
        stop = end if stop < 0 else stop
        line = text[start:stop].rstrip().removeprefix("\ufeff")
        resume = stop + 1
        if _EMAIL_HEADER.match(text, start, end):
            resume = max(resume, _paste_end(text, start, end))
        elif after := _material_end(text, start, end, templates):
            resume = max(resume, after)
        elif _MACHINE_LINE.match(line) or (in_machine_text and line[:1].isspace()):
            in_machine_text = True
        else:
            in_machine_text = False
            if (body := _paste_start(text, start, stop, end)) is not None:
                stop, resume = body, _paste_end(text, body, end)
            elif data := _INLINE_JSON.search(text, start, stop):
                yield start, data.end()
                start = max(text.rfind("}", start, stop), text.rfind("]", start, stop)) + 1
                start = start if start > data.end() else stop
            yield start, stop
        start = resume


def _material_end(text: str, start: int, end: int, templates: dict[re.Pattern[str], re.Pattern[str]]) -> int | None:
    """Return where a template's material ends, if this line opens it. A template with no end is not sought again."""
    for opener in [opener for opener in templates if opener.match(text, start, end)]:
        if closer := templates[opener].search(text, start + 1, end):
            return closer.end()
        del templates[opener]
    return None


def _paste_start(text: str, start: int, stop: int, end: int) -> int | None:
    """Return where a paste begins, if this line introduces one."""
    for colon in _COLON.finditer(text, start, stop):
        lead = re.split(r"[.!?] |[。！？]", text[max(start, colon.start() - 150) : colon.start()])[-1]
        if _INTRODUCTION.search(lead) and not _OWN_RULES.search(lead):
            rest = text[colon.end() : min(stop, colon.end() + _SHORTEST_INLINE_PASTE)]
            is_long = len(rest.encode(errors="replace")) >= _SHORTEST_INLINE_PASTE
            if is_long or not rest.strip() or _DIVIDER.match(text, colon.end(), end):
                return colon.end()
    return None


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
    return gaps[-1].end() if gaps and _REMARK.search(text[gaps[-1].end() : last]) else end
