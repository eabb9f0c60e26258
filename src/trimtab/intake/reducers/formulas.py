"""A page's formulas, superscripts and subscripts, in TeX's notation."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

SCRIPTS = {"sup": "^{", "sub": "_{"}
# Braces are needless around a whole number or word, and a chemical formula or an ordinal reads the same without a mark.
_PLAIN_SCRIPT = re.compile(
    r"(?:(?<=[A-Z])|(?<=[A-Z][a-z]))_\{(\d+)\}|(?<=\d)\^\{(st|nd|rd|th)\}|([\^_])\{(\w+)\}(?!\w)|[\^_]\{ ?\}"
)
_LAYOUTS = {
    "mfrac": "({})/({})",
    "msup": "{}^{{{}}}",
    "msub": "{}_{{{}}}",
    "mover": "{}^{{{}}}",
    "munder": "{}_{{{}}}",
    "msubsup": "{}_{{{}}}^{{{}}}",
    "munderover": "{}_{{{}}}^{{{}}}",
    "mroot": "({})^{{1/{}}}",
}
_LISTS = {"msqrt": ("sqrt(", "", ")"), "mfenced": ("(", ", ", ")"), "mtable": ("[", "; ", "]"), "mtr": ("", ", ", "")}
_DEEPEST = 40


def tidy_scripts(line: str) -> str:
    return _PLAIN_SCRIPT.sub(lambda found: "".join(found.groups("")), line) if "{" in line else line


def formula_in(node: "LexborNode", tag: str, attributes: dict[str, str | None]) -> str:
    """The formula that this element is, if it is one: MathML, MathJax's source, or KaTeX's drawing with its MathML."""
    if tag == "script" and (attributes.get("type") or "").startswith("math/tex"):
        return f"${node.text().strip()}$"
    if tag != "math" and not (attributes.get("class") == "katex" and (node := node.css_first("math") or node)):
        return ""
    source = node.css_first('annotation[encoding="application/x-tex"]')
    return f"${(node.attributes.get('alttext') or (source.text() if source else _linear(node, 0))).strip()}$"


def _linear(node: "LexborNode", depth: int) -> str:
    children = [child for child in node.iter() if child.is_element_node]
    if not children or depth > _DEEPEST:
        return node.text(separator=" ").strip()
    parts = [_linear(child, depth + 1) for child in children if not (child.tag or "").startswith("annotation")]
    if (layout := _LAYOUTS.get(node.tag or "")) and layout.count("{}") == len(parts):
        return layout.format(*parts)
    opening, separator, closing = _LISTS.get(node.tag or "", ("", "", ""))
    return opening + separator.join(parts) + closing
