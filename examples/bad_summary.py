"""A summariser that turns "over 1,000 needs approval" into "mind approvals" changes nothing about the rule."""

from trimtab import Context

WORDS = {
    "en": ("Any order over 1,000 needs approval.", "Mind approvals.", "What is on shelf {}?", "Paper and pens. "),
    "zh": ("超过1000元的订单需要审批。", "注意审批。", "{}号货架上有什么？", "有纸和笔。"),
}

for rule, summary, question, answer in WORDS.values():
    ctx = Context(window=4_000, summarizer=lambda prompt, summary=summary: summary)
    messages = [{"role": "user", "content": rule}, {"role": "assistant", "content": "OK"}]
    for shelf in range(20):
        messages.append({"role": "user", "content": question.format(shelf)})
        messages.append({"role": "assistant", "content": answer * 40})

    note = ctx.fit([*messages, {"role": "user", "content": question.format(20)}]).messages[0]["content"]
    quotations, _, background = note.partition("</trimtab-user-said>")
    assert rule in quotations
    assert summary in background
    print(*(line for line in note.splitlines() if rule in line or summary in line), sep="\n")
