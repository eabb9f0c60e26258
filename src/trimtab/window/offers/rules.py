"""The user's rules, each with what corrects it and what it points at."""

from collections import Counter

from trimtab.blocks import Offer
from trimtab.history.rules import Statement
from trimtab.window.offers.labels import remarks
from trimtab.window.offers.scene import Scene

_COPY_WORTH = 0.95
"""Of sentences that differ only in their figures, each older one counts less, so that they leave room for others."""
_CONSIDERED = 2
"""Offers are made until they would fill the room this many times over."""
_TYPICAL_TOKENS = 40


def offers(scene: Scene, room: int) -> list[Offer]:
    made: dict[Statement, Offer] = {}

    def quoted(statement: Statement) -> Offer:
        if statement not in made:
            label = remarks([statement, *(other for other in statement.beside if other.one_off)], scene.transcript)
            made[statement] = scene.quote(
                "rule", statement.source, statement.start, statement.end, label.strip(), 0.0, statement.text
            )
        return made[statement]

    found, size = [], 0
    for worth, rule in _ranked(scene.archive.rules.current):
        if scene.shows(rule.source, rule.start, rule.end):
            continue
        offer = quoted(rule)
        if (size := size + min(offer.tokens, _TYPICAL_TOKENS)) > room * _CONSIDERED:
            break
        needs = [quoted(other) for other in rule.needs if not scene.shows(other.source, other.start, other.end)]
        if (referent := rule.referent) and scene.archive.freshness.holds(*referent):
            needs.append(scene.quote("referent", *referent, "what the assistant had said or tried", 0.0))
        offer.score, offer.needs = worth**2, needs
        found.append(offer)
    return found


def _ranked(rules: list[Statement]) -> list[tuple[float, Statement]]:
    """The worthiest first."""
    copies: Counter[frozenset[str]] = Counter()
    ranked = []
    for rule in reversed(rules):
        wording = frozenset(term for term in rule.terms if not term.isdigit())
        ranked.append((rule.worth * _COPY_WORTH ** copies[wording], rule))
        copies[wording] += 1
    return sorted(ranked, key=lambda pair: -pair[0])
