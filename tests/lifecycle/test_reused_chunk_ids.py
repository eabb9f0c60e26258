import re

import pytest

from trimtab import Context

REFUND, SHIPPING = "Refund time is 14 days.", "Shipping cost is 5 euros."


def second_call(first, second, reply):
    context, history = Context(16_000, session="s"), [{"role": "user", "content": "Refund time?"}]
    context.fit(history, documents=[first])
    history += [{"role": "assistant", "content": reply}, {"role": "user", "content": "And now?"}]
    return context.fit(history, documents=[second])


@pytest.mark.parametrize(
    ("id", "first", "second"),
    [
        ("1", {}, {}),
        ("doc_0", {"date": "2024-01-01"}, {"date": "2020-01-01"}),
        ("doc_0", {"date": "2020-01-01"}, {"date": "2024-01-01"}),
        ("top", {"source": "refunds.md"}, {"source": "shipping.md"}),
    ],
)
def test_an_unrelated_chunk_under_a_reused_id_replaces_nothing(id, first, second):
    fitted = second_call({"id": id, "text": REFUND, **first}, {"id": id, "text": SHIPPING, **second}, f"14 [{id}].")
    assert REFUND in str(fitted.messages) and SHIPPING in str(fitted.messages)


@pytest.mark.parametrize(("id", "text"), [("1", "Refund time is 30 days."), ("policy", "All sales are final.")])
def test_a_new_text_of_the_same_chunk_replaces_it(id, text):
    sent = str(second_call({"id": id, "text": REFUND}, {"id": id, "text": text}, f"14 [{id}].").messages)
    assert text in sent and REFUND not in sent


def test_the_handle_of_an_unused_chunk_outlasts_the_reuse_of_its_id():
    fitted = second_call({"id": "1", "text": REFUND * 5}, {"id": "1", "text": SHIPPING}, "I cannot say.")
    handle = re.search(r"doc:[^\]]+", str(fitted.messages))[0]
    assert fitted.conversation.original(handle) == REFUND * 5
