"""Six rounds of eight 1,000-character chunks, in a 128k window with default settings.

Cited chunks stay, the rest shrink to a line, copies are turned away, and conflicts are labelled.
"""

from trimtab import Context, Document

WORDS = {
    "en": (
        "What is the refund limit in region {}?",
        "In region {} the refund limit is {} euros. ",
        "Form {} is filed with the depot's clerk. ",
        "The limit is in [{}].",
    ),
    "zh": ("{}区的退款上限是多少？", "{}区的退款上限是{}元。", "表格{}由仓库的文员存档。", "上限见 [{}]。"),
}
DATA_ZONE = 40_000

for language, (question, claim, filler, answer) in WORDS.items():
    ctx = Context(window=128_000, session=language)
    messages, cited, uncited = [], [], []
    for region in range(1, 7):
        chunks = []
        for rank in range(7):  # Each gives another limit, so they contradict one another.
            text = claim.format(region, 100 + rank) + "".join(filler.format(f"{region}{rank}-{n}") for n in range(99))
            chunks.append(Document(f"r{region}c{rank}", text[:1000], f"terms-{rank}.md", f"202{rank}-01-01"))
        copy = Document(f"r{region}copy", (cited or chunks)[-1].text)

        messages.append({"role": "user", "content": question.format(region)})
        fitted = ctx.fit(messages, documents=[*chunks, copy])
        assert [d.text for d in fitted.report.decisions if d.action == "rejected"] == [copy.id]
        assert "may conflict with" in fitted.messages[-1]["content"]
        assert fitted.report.zones["data"] < DATA_ZONE

        messages.append({"role": "assistant", "content": answer.format(chunks[-1].id)})
        cited.append(chunks[-1])
        uncited += chunks[:-1]

    fitted = ctx.fit([*messages, {"role": "user", "content": "OK"}])
    seen = "\n".join(message["content"] for message in fitted.messages)
    assert all(seen.count(chunk.text) == 1 for chunk in cited)
    assert all(chunk.text not in seen and f"doc:{chunk.id}" in seen for chunk in uncited)
    print(f"{language}: {len(cited)} chunks stay, {len(uncited)} shrank; {fitted.tokens:,} tokens")
