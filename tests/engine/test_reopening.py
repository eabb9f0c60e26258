"""A process that has followed a conversation plans what one that reads it from the log does."""

import random

import pytest

from tests.engine.test_callers import reply, user
from tests.histories import prose
from trimtab import Context

SAID = (
    "Never spend more than {} dollars on the {}.",
    "Actually, make that {} dollars for the {}.",
    "Scratch that. Use {} for the {}.",
    "Just this once, go up to {} on the {}.",
    "Book room {} and write a plan for the {}.",
    "My budget is {} dollars. Always ask before you change the {}.",
    "Was it {} that I said for the {}?",
)


def said(rng):
    return user(rng.choice(SAID).format(rng.randrange(2, 90) * 10, rng.choice(["hotel", "flight", "dinner"])))


@pytest.mark.parametrize("session", ["s", None])
def test_nothing_remains_of_messages_that_were_edited_away(tmp_path, session):
    def opened(name):
        return Context(1500, output_reserve=0, store=tmp_path / name, session=session, clock=lambda: 0.0)

    rng, running = random.Random(1), opened("running.db")
    history = [said(rng)]
    for _ in range(70):
        if len(history) > 8 and rng.random() < 0.35:
            history = history[: -rng.choice([1, 1, 3, 5])]
        else:
            history = [*history, reply(prose(rng, 90))]
        history.append(said(rng))
        with opened("reopened.db") as reopened:
            expected = reopened.fit(history).messages
        assert running.fit(history).messages == expected
    assert len(expected) < len(history)


def test_an_identifier_is_recalled_from_anywhere_in_a_long_history_on_the_first_call():
    history = [user("Check the parcels.")]
    for number in range(400):
        history += [reply(f"Parcel BX-{number}0 is in bay Q{number}7Z."), user("Next.")]
    for number in (3, 35, 350):
        sent = Context(2000).fit([*history, reply("Done."), user(f"Fetch BX-{number}0. Be careful.")]).messages
        assert f"Q{number}7Z" in sent[-1]["content"]
