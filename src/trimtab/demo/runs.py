"""Replaying the conversation call by call, and measuring each request that would have been sent."""

from dataclasses import dataclass

from trimtab.demo.story import FACTS, RULE, TOOLS, conversation
from trimtab.evaluation.baselines import Strategy, load_strategy
from trimtab.evaluation.bill import Bill, Charge
from trimtab.evaluation.parts import Part, Reader
from trimtab.messages import Json
from trimtab.policy import Policy, PolicySource, Prices
from trimtab.wire import wire_named


@dataclass(frozen=True, slots=True)
class Run:
    rule_kept: bool
    """The rule is in the last request, word for word."""
    calls_with_rule: int
    facts_recalled: dict[str, bool]
    """Whether each answer is in the request that asks for it."""
    largest_request: int
    tokens_sent: int
    tokens_cached: int
    bill: int
    """In tokens at the price of ordinary input."""


@dataclass(frozen=True, slots=True)
class Comparison:
    window: int
    policy: str
    prices: dict[str, float]
    messages: int
    calls: int
    rule: str
    calls_since_rule: int
    runs: dict[str, Run]
    """Under "full", "keep-last" and "trimtab"."""


def compare(window: int, source: PolicySource = None) -> Comparison:
    policy, messages, reader = Policy.load(source), conversation(), Reader(wire_named("chat"))
    for message in messages:
        reader.hold(message)
    histories = [messages[:at] for at, message in enumerate(messages) if message["role"] == "assistant"]
    strategies = {name: load_strategy(name) for name in ("full", "keep-last")} | {"trimtab": load_strategy(policy)}
    runs = {name: _run(strategy, histories, window, policy.prices, reader) for name, strategy in strategies.items()}
    prices, since_rule = policy.prices.model_dump(), runs["full"].calls_with_rule
    return Comparison(window, policy.name, prices, len(messages), len(histories), RULE, since_rule, runs)


def _run(strategy: Strategy, histories: list[list[Json]], window: int, prices: Prices, reader: Reader) -> Run:
    bill, asked = Bill(prices), {fact.question: fact for fact in FACTS}
    charges: list[Charge] = []
    rule_seen, recalled = [], {}
    with strategy.start(reader.wire, window) as manager:
        for history in histories:
            parts = reader.parts(manager.fit({"messages": history, "tools": TOOLS}))
            charges.append(bill.charge(parts))
            rule_seen.append(_shows(parts, RULE))
            if fact := asked.get(history[-1]["content"]):
                recalled[fact.name] = _shows(parts, fact.answer)
    sizes, cached = [charge.tokens for charge in charges], sum(charge.cached for charge in charges)
    return Run(rule_seen[-1], sum(rule_seen), recalled, max(sizes), sum(sizes), cached, round(bill.total))


def _shows(parts: list[Part], text: str) -> bool:
    return any(text in part.text for part in parts)
