"""Recognisable credentials in text. Every pattern scans in linear time."""

import re

MASK = "[secret]"

# Each alternative starts with a literal and with the check that no word precedes it, so a run is scanned once.
_TOKEN = re.compile(
    "|".join(
        rf"{prefix}(?<![A-Za-z0-9_-]{prefix}){rest}"
        for prefix, rest in (
            ("sk-", r"(?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}+"),
            ("sk_", r"(?:live_|test_)?[A-Za-z0-9]{16,}+"),
            ("rk_", r"(?:live|test)_[A-Za-z0-9]{16,}+"),
            ("whsec_", r"[A-Za-z0-9]{20,}+"),
            ("gh", r"[pousr]_[A-Za-z0-9]{20,}+"),
            ("github_pat_", r"\w{20,}+"),
            ("glpat-", r"[\w-]{20,}+"),
            ("gsk_", r"[A-Za-z0-9]{20,}+"),
            ("hf_", r"[A-Za-z0-9]{30,}+"),
            ("npm_", r"[A-Za-z0-9]{30,}+"),
            ("pypi-", r"AgE[\w-]{30,}+"),
            ("xox", r"[abeprs]-[A-Za-z0-9-]{10,}+"),
            ("xai-", r"[A-Za-z0-9]{30,}+"),
            ("AKIA", r"[A-Z0-9]{16}\b"),
            ("ASIA", r"[A-Z0-9]{16}\b"),
            ("AKID", r"[A-Za-z0-9]{28,}+"),
            ("LTAI", r"[A-Za-z0-9]{12,}+"),
            ("AIza", r"[\w-]{30,}+"),
            ("ya29", r"\.[\w.-]{20,}+"),
            ("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
        )
    ),
    re.ASCII,
)
# A key cut off before its END line is masked as far as its base64 runs.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z ]{0,50}-----|(?:(?:\s|\\[rn])*+[A-Za-z0-9+/=]{16,}+)*+)"
)
_URL_PASSWORD = re.compile(r"://[^\s/:@\"']{0,200}+:(?P<value>[^\s/\"'?#]{1,200})@")
# The patterns below run on lower-cased text, which is several times faster than ignoring case.
_HEADER = re.compile(r"(?:bearer|authorization[\"']?: ?[\"']?(?:basic|token)) (?P<value>[a-z0-9._~+/=-]{12,}+)")
_ASSIGNMENT = re.compile(
    r"(?P<name>password|passwd|passphrase|secret|token|api[_ -]?key|access[_-]?key|private[_-]?key|accountkey"
    r"|密码|口令|密钥|令牌)(?:[_-]?key)?(?:\\?[\"'])?[ \t]{0,8}+(?P<sign>[:=：]|is |是|为)[ \t:：]{0,8}+"
    r"(?:\\?(?P<quote>[\"'`])(?P<quoted>[^\"'`\\\n]{4,500}+)|(?P<value>[!#-&(-+\--:=?-\[\]-_a-~]{4,}+))"
)
_PLACEHOLDER = re.compile(r"[$<{%\[(=]|[*x.]+$|(?:your|my)[_ -]|(?:none|null|true|false|changeme)$")
_CODE = re.compile(r"[a-z_][\w.]*+[(\[]|[a-z_]++(?:[.-][a-z_]++)*+[.:)\]}?!]*+$")
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def mask_secrets(text: str) -> str:
    """The text with each key, token and password replaced by `MASK`."""
    parts, done = [], 0
    for start, end in sorted(_spans(text)):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def has_secret(text: str) -> bool:
    return bool(_spans(text))


def _spans(text: str) -> list[tuple[int, int]]:
    lower = text.lower()
    if len(lower) != len(text):
        lower = text.translate(_LOWER)
    spans = [match.span() for pattern in (_TOKEN, _PRIVATE_KEY) for match in pattern.finditer(text)]
    spans += [match.span("value") for match in _URL_PASSWORD.finditer(lower) if not _PLACEHOLDER.match(match["value"])]
    spans += [match.span("value") for match in _HEADER.finditer(lower) if not _CODE.match(match["value"])]
    spans += [
        match.span("quoted" if match["quote"] else "value")
        for match in _ASSIGNMENT.finditer(lower)
        if _assigns_secret(match, text)
    ]
    return spans


def _assigns_secret(match: re.Match[str], text: str) -> bool:
    value = match["quoted"] or match["value"]
    if _PLACEHOLDER.match(value):
        return False
    if match["name"] == "token" and (len(value) < 12 or value.isdigit() or " " in value):
        return False  # Parsers and language models have tokens too.
    if match["quote"]:
        return True
    is_environment_line = text[match.start() : match.start("value")].isupper() and match["sign"] == "="
    return not _CODE.match(value) or (is_environment_line and value.isalpha())
