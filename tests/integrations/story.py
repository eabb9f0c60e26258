"""A long tool-using run that each framework plays, and what must hold of it."""

import base64
import random

from trimtab.engine.logged_call import LoggedCall
from trimtab.intake.counting import load_tokenizer

WINDOW, STEPS = 4000, 30
SYSTEM = "You audit invoices for a small firm."
RULE = "All payments over 1,000 yuan need approval first."
OPENING = f"Check every invoice of this quarter against its order. {RULE}"
FOLLOW_UP = "Thanks. Now do the next quarter."
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
OVERFLOW = "prompt is too long: 2500 tokens > 2000 maximum"
SKILLS = {
    "skills": {
        "audit": {"prompt": "Quote each total.", "tools": ["invoice"], "keywords": ["invoice"]},
        "travel": {"prompt": "Prefer trains.", "tools": ["book_trip"], "keywords": ["trip"]},
    }
}
count = load_tokenizer(None)


def invoice(number: int) -> str:
    """Read one invoice."""
    pick = random.Random(number)
    goods = ["bolts", "paper", "cable", "toner", "resin", "glass"]
    lines = 3000 if number == 7 else 14
    rows = (f"SKU-{pick.randrange(10**5)} {pick.choice(goods)} at {pick.randrange(900)} yuan" for _ in range(lines))
    return f"Invoice INV-{number:04}\n" + "\n".join(rows)


def book_trip(city: str) -> str:
    """Book a trip."""
    return f"Booked {city}."


def next_calls(turn):
    """The invoices that the model asks for in its nth reply; none where it answers the user."""
    return [] if turn % STEPS == 0 else [turn, 1000 + turn] if turn % 4 == 0 else [turn]


def logged(ctx):
    """The only conversation's latest call, and the manifests and outcomes of all its calls."""
    (row,) = ctx.log.conversations()
    numbers = range(1, row.calls + 1)
    manifests, outcomes = ctx.log.manifests(row.id, numbers), ctx.log.outcomes(row.id, numbers)
    return LoggedCall(ctx.log, row, row.calls), [manifests[n] for n in numbers], [outcomes.get(n) for n in numbers]


def check_run(ctx, texts):
    """`texts` is all the text of each request that the model got."""
    call, manifests, outcomes = logged(ctx)
    assert len(texts) == len(call.ancestry) == 2 * STEPS
    assert all(RULE in text and SYSTEM in text and count(text) < WINDOW for text in texts)
    assert 3 <= sum(bool(manifest.reason) for manifest in manifests) <= STEPS
    assert "INV-0002\n" + invoice(2).partition("\n")[2] not in texts[-1]
    assert all(outcome.output_tokens == 9 for outcome in outcomes)
    assert outcomes[0].reply == 'invoice({"number":1})'
    assert manifests[0].zones["system"] > count(SYSTEM) + 25
    conversation = ctx.conversation_by_id(call.conversation.id)
    assert conversation.original(conversation.recall("INV-0007")[0].handle) == invoice(7)
