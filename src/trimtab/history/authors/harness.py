"""Text that an agent's harness sends under the user's role, and what it is for."""

import re

from trimtab.history.authors.spans import Purpose, Voiced

_OPENING_CHARS = 600  # a harness says what a block is in its first lines

_STANDING_TAG = re.compile(
    r"(?:\w+[_-])?(?:instructions|guidelines|skills)|env(?:ironment)?(?:[_-]\w+)?"
    r"|(?:project|workspace|repo|user|session)[_-](?:context|info|rules|layout|memory)"
)
_SKILL_TAG = re.compile(r"(?:activated[_-])?skill(?:[_-](?:content|body))?")
_SUMMARY_TAG = re.compile(r"\w+[_-](?:summary|snapshot)")
_NAME = re.compile(r"""\bname=["']([^"'\n]+)|<name>([^<\n]+)""")
_PROJECT_FILE = re.compile(r"(?<![\w.~/\\:-])[\w.~/\\:-]{0,200}(?:\.mdc?|\.\w{1,20}rules)\b(?: instructions for \S+)?")
_INSTRUCTS = re.compile(r"\b(?:instructions|guidelines|conventions|context|memory)\b|\A\S+\s+contents of ", re.I)
_CATALOGUE = re.compile(r"\b(skills|agents?|tools|servers)\b[^\n]*:\s*\n(?:[-*#]+ )?([\w:.-]+)", re.I)
# A list may also be announced in the first sentence, and begin only after some explanation.
_ANNOUNCED_CATALOGUE = re.compile(
    r"<[^>]+>\s*(?:the following|these) (?:\w+ )?(skills|agents|tools|servers)\b"
    r"(?s:.*?)\n(?:[-*] \W?|<name>\s*)([\w:.-]+)",
    re.I,
)
_ENVIRONMENT = re.compile(r"\b(working directory|cwd|operating system|today's date|current date)\b", re.I)

_BARE = re.compile(
    r"""[\s\ufeff]*+(?:
        (?P<file>\#{1,3}[ ](?=[^\n]*\.md\b)[^\n]{1,300}\s+<(?P<tag>\w+)>)
      | (?P<skill>(?:\w+[ ]){0,3}(?:directory|folder|path)[ ](?:\w+[ ]){1,2}skill:[ ](?P<path>[^\n]+)\n)
      | (?P<summary>(?:(?:the|this|another|here[ ]is|below[ ]is|summary)\b)(?![^\n.]*\b(?:I|me|my|please|you)\b)
            (?=[^\n?]{0,300}\b(?:summary|summari[sz]ed)\b)
            [^\n.?]{0,80}?\b(?:(?:previous|earlier|prior)[ ](?:conversation|session|context)|language[ ]model[ ]\w+ed
                |conversation[ ](?:history|so[ ]far|to[ ]date))
          | (?=<summary>(?s:.*?)</summary>\s+[^\n]{0,200}\bsummary[ ]above\b)<
          | I[ ](?:spoke|talked)[ ]\w+[ ]you[ ](?:previously|earlier|before)\b[^\n?]{0,80}\n(?=I[ ]asked[ ]you\b)
          | what[ ](?:did|have)[ ]we[ ](?:do|done)[ ]so[ ]far\?\Z)
      | (?P<attached>(?=(?:here|these|below)[ ]are\b|I[ ]have[ ]\W?added\b|recently[ ])(?=[^\n?]{0,80}\bfiles?\b)
            (?=[^?]{0,300}?(?:read.only|you[ ]can[ ][\w ]{0,20}edit|content[ ]embedded))
            (?:[^\n?]{0,200}\n){1,7}?(?:\#+[ ])?[^\s?]{1,300}\n+(?:```|<\w+>$|[⋮│]))
      | (?P<setting>this[ ]is[ ][^\n?]{0,80}\bcontext\b[^\n?]*\n(?=[^?]{0,400}\b(?:directory|operating[ ]system)\b))
      | (?P<notice>\[(?:request|image|pasted|tool|system|interrupt)\b[^\]\n]{1,200}\][ \r]*$)
      | (?P<hook>[\w:]+[ ]hook[ ](?:\w+[ ])?\w+:)
    )""",
    re.I | re.M | re.X,
)
_NEXT_BLOCK = re.compile(r"^<(?:system|local|command)[_-][\w-]+>", re.M)
_SUMMARY_END = re.compile(r"</summary>|\n(?=\n[^\n]{1,300}[?？]\s*\Z)")


def element(text: str, start: int, end: int, tag: str) -> Voiced:
    """An element that the harness wrote. Its tag says what it is for, or else its first lines do."""
    return Voiced(start, end, "harness", *_purpose(text[start : min(end, start + _OPENING_CHARS)], tag))


def names_purpose(tag: str) -> bool:
    return any(pattern.fullmatch(tag) for pattern in (_STANDING_TAG, _SKILL_TAG, _SUMMARY_TAG))


def bare_block(text: str, start: int) -> Voiced | None:
    """The harness's block that opens here with no tag around it, if one does."""
    if not (found := _BARE.match(text, start)):
        return None
    if found["notice"]:
        return Voiced(start, found.end(), "harness", "reminder")
    if found["file"]:
        closer = f"</{found['tag']}>"
        named = _PROJECT_FILE.search(found["file"])
        if (at := text.find(closer, found.end())) < 0 or not named:
            return None
        return Voiced(start, at + len(closer), "harness", "standing", f"file:{named[0]}")
    if found["attached"]:
        return Voiced(start, len(text), "harness", "attached")
    end = following.start() if (following := _NEXT_BLOCK.search(text, found.end())) else len(text)
    if found["summary"]:
        closed = _SUMMARY_END.search(text, found.end(), end)
        return Voiced(start, closed.end() if closed else end, "harness", "summary")
    if found["skill"]:
        name = re.split(r"[/\\]", found["path"].rstrip("/\\ \r"))[-1]
        return Voiced(start, end, "harness", "standing", f"skill:{name}")
    if found["setting"]:
        return Voiced(start, end, "harness", "standing", "environment")
    return Voiced(start, end, "harness", "reminder")


def _purpose(opening: str, tag: str) -> tuple[Purpose, str]:
    if _SUMMARY_TAG.fullmatch(tag):
        return "summary", ""
    if _SKILL_TAG.fullmatch(tag):
        named = _NAME.search(opening)
        return "standing", f"skill:{named[1] or named[2]}" if named else tag
    if _STANDING_TAG.fullmatch(tag):
        return "standing", tag
    if not tag.startswith("system"):
        return "reminder", ""
    lead, _, items = opening.partition("\n-")
    if listed := _CATALOGUE.search(f"{lead}\n-{items[:80]}") or _ANNOUNCED_CATALOGUE.match(opening):
        # A list that is sent again opens with the same item. One that adds to it does not.
        return "standing", f"{listed[1].lower()}:{listed[2].rstrip(':')}"
    if _INSTRUCTS.search(opening) and (named := _PROJECT_FILE.search(opening)):
        return "standing", f"file:{named[0]}"
    if described := _ENVIRONMENT.search(opening):
        return "standing", "date" if "date" in described[1].lower() and "director" not in opening else "environment"
    return "reminder", ""
