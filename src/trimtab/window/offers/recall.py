"""Automatic recall: how much of the archive a new step deserves. Most deserve none."""

import re

from trimtab.history.search.matching import Match, Query, mentions
from trimtab.history.transcript import Source
from trimtab.text.terms import term_set
from trimtab.window.draft import Draft
from trimtab.window.offers.quoting import Quoter, with_needs
from trimtab.window.selector import Selector, fitted_insert

_QUESTION_SHARE, _MOST_FOR_A_QUESTION = 0.35, 2000
_PASSING_SHARE, _LEAST_IN_PASSING = 0.01, 200
_LEAST_GAIN, _LOOK_BACK_GAIN, _PASSING_GAIN, _GAIN_SHARE, _NAME_GATE = 0.4, 0.2, 2.0, 0.25, 1.0
_NEAR_BEST, _NEAR_BEST_EXCHANGE, _KNOWN_WEIGHT = 0.3, 0.9, 0.75
_QUERY_CHARS, _RECENT_MESSAGES, _LEADERS = 1500, 4, 5
_ASKS = re.compile(
    r"(?i)[?？吗]|^\W*(?:what|which|who|when|where|why|how|can|could|list|tell|give|show|recommend|suggest)\b"
    r"|什么|多少|哪|几|怎么|告诉|[给发]我"
)
_CODE = re.compile(r"(?!(?:19|20)\d\d$)\w*\d{3}\w*")
_LOOKS_BACK = re.compile(
    r"(?i)\b(?:(?:did|have|had|was|were|do|am) (?:I|we|my|our)"
    r"|(?:what|which|who|when|where|how) [^.?!]{0,60}\b(?:I|my|we|our)"
    r"|earlier|previous(?:ly)?|remember|remind|last time|again|you (?:said|told|mentioned))\b"
    r"|之前|刚才|上次|前面|早先|记得|说过|提过|来着|再[发说给讲]"
)


def recall(draft: Draft, room: int) -> None:
    transcript, entries = draft.transcript, draft.entries
    newest, at = transcript[-1], len(entries)
    while at and entries[at - 1].step == newest.step:
        at -= 1
    if not draft.memo.horizon and not any(entry.patch.results or entry.patch.text for entry in entries[:at]):
        return
    sight = draft.situation.sight.look_at(entries[:at], draft.archive)
    if not (end := min(max(draft.memo.horizon, sight.shortened_until), newest.step)):
        return
    step = [source for record in transcript.records[newest.step :] for source in record.sources]

    def shown(source: Source, text: str) -> bool:
        return sight.shows(source, text) or any(text.strip() in new.text[:100_000] for new in step)

    quoter, selector = Quoter(draft.archive, draft.count, "recall", shown), Selector()
    found = [m for m in mentions(draft.archive, step, end, sight.names, quoter.may_quote) if m.score >= _NAME_GATE]
    named = bool(found) and newest.message.role == "user"
    share = max(draft.data_room * _PASSING_SHARE, _LEAST_IN_PASSING) * (2 if named else 1)
    # A call made of words rather than identifiers, such as a search, asks something just as the user does.
    asking = (s.text if s.kind == "call" and not s.names else s.own_words for s in step)
    if words := " ".join(asking).strip()[-_QUERY_CHARS:]:
        query = Query(draft.archive, words, newest.step)
        matches, central = _on_a_new_subject(draft, query, words, quoter, sight.whole)
        found = matches + found
        # Each term is worth less once it is shown, so that a question about three things gets all three.
        selector.worth = dict(query.weights)
        if central and newest.message.role == "user":
            share = max(min(draft.data_room * _QUESTION_SHARE, _MOST_FOR_A_QUESTION), share)
    offers = []
    for score, (hit, *rest), terms, _ in found:
        offer = quoter.passage(hit, score)
        offer.needs, offer.covers = with_needs([offer, *map(quoter.passage, rest)])[1:], terms
        offers.append(offer)
    if offers and (insert := fitted_insert(draft, "recall", offers, min(room, share), selector)):
        draft.attach(insert, len(entries) - 1)
        spans = (block.span for block in insert.blocks if block.span)
        for source in dict.fromkeys(transcript[span.seq].sources[span.part] for span in spans):
            draft.decide("recalled", "it matches the newest step and adds to the view", source)


def _on_a_new_subject(
    draft: Draft, query: Query, words: str, quoter: Quoter, whole: set[int]
) -> tuple[list[Match], bool]:
    """Matches for a subject that the last few messages lack, and whether the words are a question about it.

    The gain is how much of what is new one match explains. It must be a large part of the whole, unless the user says
    that they are looking back. A gain that is large only in itself earns a little room.
    """
    looks_back = bool(_LOOKS_BACK.search(words))
    asks = looks_back or bool(_ASKS.search(words))
    step, reach = draft.transcript[-1].step, _RECENT_MESSAGES * (1 if asks else 4)
    recent = (record for record in draft.transcript.records[max(step - reach, 0) : step] if record.seq in whole)
    said = " ".join(source.text[:_QUERY_CHARS] for record in recent for source in record.sources)
    known = term_set(said[-_QUERY_CHARS * _RECENT_MESSAGES :])
    new = {term: weight for term, weight in query.weights.items() if term not in known}
    enough = _LOOK_BACK_GAIN if looks_back else max(_LEAST_GAIN, sum(query.weights.values()) * _GAIN_SHARE)
    if sum(new.values()) < min(enough, _PASSING_GAIN):
        return [], False
    query.weights = {term: weight * (1 if term in new else _KNOWN_WEIGHT) for term, weight in query.weights.items()}
    matches = query.matches(lambda passage: passage.source.seq not in whole and quoter.holds(passage))
    # Where the words name a code, turns about other codes are only lookalikes.
    codes = {term for term in new if _CODE.fullmatch(term)}
    turns = {draft.transcript[match.run[0].source.seq].turn for match in matches if codes.intersection(match.terms)}
    matches = [match for match in matches if not turns or draft.transcript[match.run[0].source.seq].turn in turns]
    leaders = matches[:_LEADERS]
    gain = max((sum(new.get(term, 0) for term in match.terms) for match in leaders), default=0)
    if gain < min(enough, _PASSING_GAIN):
        return [], False
    if sum(match.brisk for match in leaders) * 2 > len(leaders):
        by_ending = {m.run[-1]: m for m in reversed(matches) if m.score >= matches[0].score * _NEAR_BEST_EXCHANGE}
        matches = sorted(by_ending.values(), key=matches.index)[: 1 + asks]
    near = [match for match in matches if match.score >= matches[0].score * _NEAR_BEST]
    return [match for match in near if any(map(quoter.may_quote, match.run))], asks and gain >= enough
