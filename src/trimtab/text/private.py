"""What must never pass from one conversation to another: credentials, card numbers and PINs.

It errs towards masking, since a needless mask costs a memory and a missed one leaks a secret.
"""

import re

from trimtab.text.secrets import MASK, mask_secrets

_NAMES = (
    r"(?<![a-z])(?:pass(?:word|code|phrase|wd)|pwd|pin|cv[vc]2?|otp|ssn|(?:security|verification|access) code)(?![a-z])"
    r"|密码|口令|验证码|安全码"
)
_NAME = re.compile(_NAMES, re.IGNORECASE)
_SENTENCE_WITH_NAME = re.compile(rf"(?:{_NAMES})(?:[^\n.!?。！？]|[.!?](?=\w)){{0,80}}", re.IGNORECASE)
_ASSIGNED = re.compile(
    r"(?:(?<![a-z])(?:pass|pw|pwd|pin|passcode)[\"']? ?=|(?:password|passcode|passphrase|passwd)[\"']?(?: is|:| ?=)"
    r"|(?:密码|口令)(?:是|为|[:：=]))[ :：\"']{0,3}+(?!\[secret)([!#-&(-+\--:=?-~]{3,}+)",
    re.IGNORECASE,
)
# A run of digits, or a word with a digit in it. Not a part of a version or an amount.
_CODE = re.compile(r"(?<![\w.,-])(?:\d(?: ?\d){2,11}|(?=[\w!@#$%&*]{0,40}\d)[\w!@#$%&*]{6,40})(?![\w-]|[.,]\d)", re.A)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-])", re.ASCII)
_CARD_NAME = re.compile(r"(?<![a-z])(?:card|visa|amex)|卡", re.IGNORECASE)
_NEARBY = 40  # Characters: the length of a bare answer, and how far before a number its name may stand.


def private_values(text: str, asked: str = "") -> set[str]:
    """The passwords, PINs and card numbers in a text. `asked` is the message before it, which may ask for one."""
    values = {found[1].rstrip(".") for found in _ASSIGNED.finditer(text)}
    named = [found[0] for found in _SENTENCE_WITH_NAME.finditer(text)]
    if len(text) <= _NEARBY and _NAME.search(f"{asked[-3 * _NEARBY :]} {text}"):
        named.append(text)
    values.update(code for part in named for code in _CODE.findall(part))
    for card in _CARD.finditer(text):
        if _passes_luhn(card[0]) or _CARD_NAME.search(text, max(card.start() - _NEARBY, 0), card.start()):
            values.add(card[0])
    return values - {""}


def mask_private(text: str, known: set[str] | None = None) -> str:
    """The text with `MASK` for each credential and private value, and for those `known` from nearby messages."""
    for value in sorted(private_values(text) | (known or set()), key=lambda value: (-len(value), value)):
        text = text.replace(value, MASK)
    return mask_secrets(text)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
