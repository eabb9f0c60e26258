"""Splitting a shell command into pipelines, words and redirections. Nothing is expanded or run."""

import re
from dataclasses import dataclass, field
from itertools import islice

from trimtab.lazy import lazy_pattern

_SUBSTITUTION = r"\$\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)|`[^`]*+`"
_TOKEN = lazy_pattern(
    rf"""(?sx) [ \t\r]++ | \\\n | \#[^\n]*+
    | (?P<redirect> &>>? | \d?(?:>>|>&|>\||>|<<<|<&|<) )
    | (?P<operator> && | \|\| | \|&? | [;&\n()] )
    | (?P<word> (?: '[^']*+' | "(?:\\.|{_SUBSTITUTION}|[^"\\])*+" | {_SUBSTITUTION} | \\. | [^\s'"`\\;&|<>()] )++ )
    | (?P<stray> . )"""
)
_QUOTED = lazy_pattern(r"""(?s)'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)""")
_ESCAPE_IN_QUOTES = lazy_pattern(r'\\([$`"\\])')
_INNER = lazy_pattern(rf"(?s)'[^']*+'|\\.|({_SUBSTITUTION})")
_HERE_DOCUMENT = lazy_pattern(r"""(?<!<)<<-?[ \t]*(['"]?)\\?([A-Za-z_][\w-]{0,40})\1""")
_MOST_HERE_DOCUMENTS = 50  # Each one that never ends costs a pass over the command.


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    writes: list[tuple[str, bool]] = field(default_factory=list)
    """Each file that output is sent to, and whether it is appended."""
    given: str | None = None
    """Its here-document."""
    inner: list[str] = field(default_factory=list)
    """The commands substituted into its words."""


def pipelines(script: str) -> list[list[Command] | str] | None:
    """The pipelines in order, with the "(" and ")" of subshells between them. None if the script is malformed."""
    script, documents = _without_here_documents(script)
    found: list[list[Command] | str] = []
    pipeline, redirect = [Command()], ""
    for token in _TOKEN.finditer(script + "\n"):
        kind, text, command = token.lastgroup, token[0], pipeline[-1]
        if kind == "stray":
            return None
        if kind == "redirect":
            redirect = text
        elif kind == "word":
            word = _QUOTED.sub(_unquoted, text)
            if "$(" in text or "`" in text:
                command.inner += [inner.removeprefix("$")[1:-1] for inner in _INNER.findall(text) if inner]
            if not redirect:
                command.words.append(word)
            elif redirect == "<<<":
                command.given = documents.get(word, word)
            elif ">" in redirect and not redirect.endswith("&") and not word.startswith("/dev/"):
                command.writes.append((word, redirect.endswith(">>")))
            redirect = ""
        elif text in ("|", "|&"):
            pipeline.append(Command())
        elif kind == "operator" and (command.words or len(pipeline) == 1 or text != "\n"):
            if pipeline[0].words or pipeline[0].writes:
                found.append(pipeline)
            if text in "()":
                found.append(text)
            pipeline = [Command()]
    return found


def _unquoted(part: re.Match[str]) -> str:
    return _ESCAPE_IN_QUOTES.sub(r"\1", part[2]) if part[2] else part[1] or (part[3] or "").strip("\n")


def _without_here_documents(script: str) -> tuple[str, dict[str, str]]:
    """The script with each here-document replaced by a key, and their texts by key."""
    documents: dict[str, str] = {}
    kept, at = [], 0
    openings = (opening for opening in _HERE_DOCUMENT.finditer(script) if opening.start() >= at)
    for opening in islice(openings, _MOST_HERE_DOCUMENTS):
        body = script.find("\n", opening.end()) + 1
        if body and (end := re.compile(rf"(?m)^\t*{opening[2]}\r?$").search(script, body)):
            key = f"\0{len(documents)}"
            documents[key] = script[body : end.start()]
            kept += [script[at : opening.start()], f"<<< {key} ", script[opening.end() : body]]
            at = end.end()
    return "".join(kept) + script[at:], documents
