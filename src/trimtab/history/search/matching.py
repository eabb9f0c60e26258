"""Finding the archived passages that match a question or a step."""

import re
from collections.abc import Callable, Container, Sequence
from heapq import nlargest
from typing import NamedTuple

from trimtab.history.archive import Archive
from trimtab.history.search.index import Passage
from trimtab.history.transcript import Record, Source
from trimtab.text.terms import CJK, term_set

Eligible = Callable[[Passage], bool]

_SEEDS, _SENTENCES_A_TURN = 40, 8
_NEARBY, _NEARBY_WEIGHT, _DECAY = 5, 0.8, 0.85
_USER_WEIGHT, _QUESTION_WEIGHT, _FILLER_WEIGHT = 2.0, 0.7, 0.15
_BRISK_CHARS, _EXCHANGE_MESSAGES, _EXCHANGE_CHARS = 100, 6, 280
_COMMON_NAME, _MENTIONS, _LISTING = 30, 10, 12
_MENTION_WEIGHTS = {"user": 4.0, "call": 2.0, "assistant": 2.0, "result": 1.0}

_FILLER = term_set(
    "actually ago back bit conversation different earlier get give go got great help kind know lately let like look "
    "lot make many maybe mean mention might much need one please pretty previous quite really recently remember remind "
    "say something sound sure tell thanks thing think try want way well wonder"
)
_GRAMMAR = "的了是吗呢吧啊呀我你您他她它把给在和就都也这那个一下么什再还有说过来着请帮"
_CJK_PHRASE = re.compile(rf"(?:(?![{_GRAMMAR}])[{CJK}])+")
_CJK_TERM = re.compile(rf"[{CJK}]")
_ASKS_WHAT_WE_SAID = re.compile(
    r"(?i)\byou (?:\w+ )?(?:\w+ed|said|told|gave|wrote|sent|say|tell|give|mention)\b|\byour\b"
    r"|[你您].{0,4}(?:说|提|推荐|给)"
)


def subject(text: str) -> frozenset[str]:
    """The terms that say what a sentence is about."""
    return frozenset(term for term in term_set(text) - _FILLER if term[0].isalpha() and set(term).isdisjoint(_GRAMMAR))


class Match(NamedTuple):
    score: float
    """1 is worth a term that occurs only once."""
    run: list[Passage]
    terms: Sequence[str] = ()
    brisk: bool = False
    """It is an exchange of short messages."""


class Query:
    """A text's terms, each weighted by its rarity among the messages before `before_seq`."""

    def __init__(self, archive: Archive, text: str, before_seq: int) -> None:
        self._index, self._transcript, self._before = archive.index, archive.transcript, before_seq
        rarities, shares = archive.index.rarities(term_set(text), before_seq), _bigram_shares(text)
        self.weights = {
            term: rarity * shares.get(term, _FILLER_WEIGHT if term in _FILLER or _CJK_TERM.match(term) else 1)
            for term, rarity in rarities.items()
        }
        self._user_weight = 1 if _ASKS_WHAT_WE_SAID.search(text) else _USER_WEIGHT

    def matches(self, eligible: Eligible, seeds: int = _SEEDS) -> list[Match]:
        """The best first. A passage scores for its own terms, and for those of the messages around it."""
        index, transcript = self._index, self._transcript
        own = index.search(self.weights, self._user_weight)
        best = [p for p in nlargest(seeds, own, key=own.__getitem__) if p.source.seq < self._before]
        terms_in: dict[int, list[str]] = {}
        for term in self.weights:
            for seq in index.messages_with(term):
                if seq < self._before:
                    terms_in.setdefault(seq, []).append(term)
        # People rarely restate the subject, so what the user said in a matching turn counts without a term of its own.
        turns = sorted({transcript[passage.source.seq].turn for passage in best} - {0})
        asked = (transcript.requests[turn - 1] for turn in turns)
        said = [passage for seq in asked for passage in index.between(seq, seq + 1)[:_SENTENCES_A_TURN]]
        around: dict[int, float] = {}
        found = []
        for passage in filter(eligible, dict.fromkeys(best + said)):
            seq = passage.source.seq
            if all(map(_is_brisk, transcript.records[seq : seq + 2])):
                found.append(self._exchange(passage, eligible))
                continue
            if seq not in around:
                around[seq] = self._nearby(seq, terms_in)
            weight = self._user_weight if passage.source.kind == "user" else 1
            score = own.get(passage, 0.0) + _NEARBY_WEIGHT * around[seq] * weight
            score *= _QUESTION_WEIGHT if passage.text.rstrip().endswith(("?", "？")) else 1
            found.append(Match(score, [passage], terms_in.get(seq, ())))
        return sorted((m for m in found if m.score), key=lambda match: (match.score, match.run[0].place), reverse=True)

    def _nearby(self, seq: int, terms_in: dict[int, list[str]]) -> float:
        closeness: dict[str, float] = {}
        for distance in range(_NEARBY, -1, -1):
            for term in (*terms_in.get(seq - distance, ()), *terms_in.get(seq + distance, ())):
                closeness[term] = _DECAY**distance
        return sum(self.weights[term] * near for term, near in closeness.items())

    def _exchange(self, hit: Passage, eligible: Eligible) -> Match:
        """In brisk dialogue the answer comes a few messages after the name, so a match runs on to it."""
        first = last = hit.source.seq
        run: list[Passage] = []
        seen: list[str] = []
        score, chars = 0.0, 0
        for passage in self._index.between(first, min(first + _EXCHANGE_MESSAGES + 1, self._before)):
            seq, text = passage.source.seq, passage.text.lower()
            chars += len(text)
            # An answer is not cut from the question that it completes.
            reach = 2 * _EXCHANGE_CHARS if seq <= last else _EXCHANGE_CHARS * (seq < first + _EXCHANGE_MESSAGES)
            if chars > reach or not eligible(passage):
                break
            run.append(passage)
            new = [term for term in self.weights if term in text and term not in seen]
            gain = sum(self.weights[term] for term in new) * _DECAY ** (seq - first)
            seen, score = seen + new, score + gain
            if new and (seq == first or gain > _FILLER_WEIGHT * 0.8):
                last = seq + (passage.source.kind == "user")
        run = [passage for passage in run if passage.source.seq <= last] if hit in run else [hit]
        return Match(score * (1 + _NEARBY_WEIGHT), run, seen, brisk=True)


def _is_brisk(record: Record) -> bool:
    """A message so short that it says little without its neighbours."""
    message = record.message
    return message.role in ("user", "assistant") and not message.calls and len(message.text) <= _BRISK_CHARS


def _bigram_shares(text: str) -> dict[str, float]:
    """A long name is many bigrams but one idea. Bigrams across grammar words, which are mostly chance, get none."""
    shares: dict[str, float] = {}
    for phrase in () if text.isascii() else _CJK_PHRASE.findall(text):
        bigrams = term_set(phrase)
        shares |= dict.fromkeys(bigrams, max(len(bigrams), 1) ** -0.5)
    return shares


def mentions(
    archive: Archive, step: list[Source], end_seq: int, in_view: Container[str], eligible: Eligible
) -> list[Match]:
    """Passages before `end_seq` about identifiers that a step brings up and that the view knows nothing of.

    An identifier that the user names is looked up even if it is in view, for the others that stand beside it.
    """
    by_name = archive.index.by_name(end_seq)
    # One row of a long listing is not brought up by it.
    step = [source for source in step if source.kind != "result" or len(source.names) <= _LISTING]
    weights = {name: _MENTION_WEIGHTS.get(source.kind, 0.0) for source in reversed(step) for name in source.names}
    asked = {name for source in step if source.kind == "user" for name in source.names}
    scores: dict[Passage, float] = {}
    for name in sorted(name for name in weights if (name in asked or name not in in_view) and name in by_name):
        places = [passage for passage in by_name[name][: _COMMON_NAME + 1] if passage.source.seq < end_seq]
        for passage in places if len(places) <= _COMMON_NAME else ():
            adds = any(other not in in_view and other not in weights and other[-1] != "\n" for other in passage.names)
            if adds or name not in in_view:
                scores[passage] = (
                    scores.get(passage, 0.0) + (1 + adds * (name in asked)) * weights[name] / len(places) ** 0.5
                )
    best = nlargest(_MENTIONS, scores, key=lambda passage: (scores[passage], passage.place))
    return [Match(scores[passage], [passage]) for passage in best if eligible(passage)]
