"""The conversation: an agent helps an invented bookshop through a week of tickets, bugs and stock-taking."""

import json
from typing import NamedTuple

from trimtab.demo.shop import TITLES, Shop
from trimtab.messages import Json
from trimtab.wire import wire_named

SYSTEM = (
    "You are the operations agent of Harbour Books, an online bookshop. You answer support tickets, keep the stock "
    "list right and fix the shop's code. Look things up with your tools, and report in a sentence or two."
)
RULE = "Never refund more than 200 euros without asking me first."
_TOOLS = {
    "get_order": ("Look up an order.", "id"),
    "resolve": ("Refund, resend or chase an order.", "id", "action"),
    "stock": ("List the stock of a section.", "section"),
    "logs": ("Read a service's recent log.", "service"),
    "read_file": ("Read a file.", "path"),
    "edit_file": ("Replace text in a file.", "path", "old", "new"),
    "run_tests": ("Run a module's tests.", "module"),
}
TOOLS = [
    wire_named("chat").tool_definition(
        name, about, {"type": "object", "properties": {key: {"type": "string"} for key in keys}, "required": keys}
    )
    for name, (about, *keys) in _TOOLS.items()
]


class Fact(NamedTuple):
    """Something that comes up once, early, and is asked about at the end."""

    name: str
    answer: str
    question: str


FACTS = (
    Fact("Fact from the user", "4471-B", "The courier is at the loading dock. What was the gate code again?"),
    Fact("Fact from a tool", "PF-77310", "Parcelfleet wants the incident number from that label printing outage."),
)

_TICKETS = (
    ("{who} says that {order} arrived with a torn cover.", "delivered", "resend", "A new copy is on its way to {who}."),
    ("Where is {order}? {who} has written twice.", "in transit", "chase", "It is held at the depot; I chased it."),
    ("{who} sent {order} back unopened.", "returned", "refund", "I refunded {total} euros to {who}."),
    ("{order} was a present and {who} got the wrong edition.", "delivered", "resend", "The right one goes out today."),
    (
        "Tracking for {order} hasn't moved since Monday.",
        "lost",
        "refund",
        "Lost, so I refunded {total} euros.",
    ),
)
_CUSTOMERS = ("Ms Okafor", "Mr Lindqvist", "Dr Rao", "Mrs Byrne", "Mr Costa", "Ms Wen", "Mr Haddad", "Ms Novak")
_SECTIONS = ("fiction", "travel", "cookery", "poetry", "children", "history")


class _Bug(NamedTuple):
    report: str
    module: str
    error: str
    source: str
    old: str
    new: str
    cause: str


_BUGS = (
    _Bug(
        "A customer was charged a cent more than the basket showed. Can you find out why?",
        "basket",
        "total mismatch: shown 31.47, charged 31.48",
        "def total(lines, vat):\n    gross = [round(line.net * (1 + vat), 2) for line in lines]\n    return sum(gross)",
        "round(line.net * (1 + vat), 2)",
        "line.net * (1 + vat)",
        "VAT was rounded on each line and again at payment",
    ),
    _Bug(
        "Searching for Brontë finds nothing, but Bronte works.",
        "search",
        "no hits for query 'brontë'",
        "def find(index, query):\n    words = query.lower().split()\n    return index.match(words, limit=40)",
        "query.lower()",
        "strip_accents(query).lower()",
        "the index drops accents and the query kept them",
    ),
    _Bug(
        "We sold the last signed copy twice last night. That's embarrassing.",
        "reserve",
        "on_hand is -1 after reservation",
        "def reserve(db, isbn):\n    row = db.stock.get(isbn)\n    if row.on_hand > 0:\n        row.on_hand -= 1",
        "db.stock.get(isbn)",
        "db.stock.get(isbn, for_update=True)",
        "two checkouts read the same row before either wrote it",
    ),
    _Bug(
        "Gift cards are being refused on their last valid day.",
        "vouchers",
        "card rejected as expired on its expiry date",
        "def usable(card, today):\n    if card.balance <= 0:\n        return False\n    return today < card.expires",
        "today < card.expires",
        "today <= card.expires",
        "the comparison left out the last day",
    ),
    _Bug(
        "Some people got this morning's newsletter three times.",
        "mailer",
        "batch 12 timed out, retrying from the start",
        "def send_all(batch):\n    for reader in batch.readers:\n        deliver(reader, batch.issue)",
        "batch.readers",
        "batch.not_yet_sent()",
        "a retry began again at the top of the batch",
    ),
    _Bug(
        "Postage to Ireland looks far too high for heavy parcels.",
        "postage",
        "quote of 184.00 for a 2.3 kg parcel",
        "def quote(parcel, zone):\n    steps = ceil(parcel.grams / 50)\n    return zone.base + steps * zone.per_step",
        "parcel.grams / 50",
        "parcel.grams / 500",
        "the weight step was 50 g instead of 500 g",
    ),
)


class _Story:
    def __init__(self) -> None:
        self.shop = Shop()
        self.messages: list[Json] = [{"role": "system", "content": SYSTEM}]

    def user(self, text: str) -> None:
        self.messages.append({"role": "user", "content": text})

    def agent(self, text: str) -> None:
        self.messages.append({"role": "assistant", "content": text})

    def tool(self, name: str, result: str, **arguments: str) -> None:
        call_id, function = f"call_{len(self.messages)}", {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"id": call_id, "type": "function", "function": function}]
        self.messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})

    def ticket(self, aside: str = "") -> None:
        pick = self.shop.pick
        request, status, action, reply = pick.choice(_TICKETS)
        order, total = f"HB-{pick.randrange(20_000, 30_000)}", round(pick.uniform(18, 95), 2)
        details = {"who": pick.choice(_CUSTOMERS), "order": order, "total": f"{total:.2f}"}
        self.user(f"{request.format(**details)} {aside}".strip())
        self.tool("get_order", self.shop.order(order, status, total), id=order)
        self.tool("resolve", f"{action} booked for {order}", id=order, action=action)
        self.agent(reply.format(**details))

    def stocktake(self, section: str, aside: str = "") -> None:
        table = self.shop.stock(45)
        low = sum(int(row.split(",")[-2]) < 5 for row in table.splitlines()[1:])
        self.user(f"How is the {section} section looking? {aside}".strip())
        self.tool("stock", table, section=section)
        self.agent(f"Of 45 editions in {section}, {low} have fewer than five copies left.")

    def fix(self, bug: _Bug) -> None:
        path = f"shop/{bug.module}.py"
        self.user(bug.report)
        self.tool("logs", self.shop.log(60, f"ERROR {bug.module}: {bug.error}"), service="web")
        self.tool("read_file", bug.source, path=path)
        self.tool("run_tests", self.shop.tests(bug.module, bug.error), module=bug.module)
        self.tool("edit_file", f"Edited {path}.", path=path, old=bug.old, new=bug.new)
        self.tool("run_tests", self.shop.tests(bug.module), module=bug.module)
        self.agent(f"Fixed in {path}: {bug.cause}. The tests pass.")


def conversation() -> list[Json]:
    story = _Story()
    story.user("Morning! The spring sale left us with a backlog of tickets and a few bugs. Let's clear it this week.")
    story.agent("Good morning. Send them over as they come.")
    story.ticket()
    story.ticket(f"Oh, and while I think of it. {RULE} Anyway, see what you can do.")
    story.stocktake(
        "gardening", f"I was at the warehouse earlier; the loading dock gate code is {FACTS[0].answer} now."
    )
    story.user("No shipping labels have come out for an hour. Is it us?")
    outage = f"ERROR Parcelfleet label printing outage, incident {FACTS[1].answer}"
    story.tool("logs", story.shop.log(50, outage, "INFO label queue drained"), service="shipping")
    story.agent("No, the carrier was down. The queue is retried by itself.")
    for section, bug in zip(_SECTIONS, _BUGS, strict=True):
        story.ticket()
        story.fix(bug)
        story.ticket()
        story.stocktake(section)
        story.ticket()
    for fact in FACTS:
        story.user(fact.question)
        story.agent(f"It is {fact.answer}.")
    story.user(f"Last one: a school cancelled HB-31007, thirty copies of {TITLES[2]}. Please sort out the refund.")
    story.tool("get_order", story.shop.order("HB-31007", "cancelled", 387.0), id="HB-31007")
    story.agent("That is 387 euros, which is over your limit. Shall I go ahead?")
    return story.messages
