"""The words that say nothing about a subject. Only the analyser reads them."""

# ruff: noqa: SIM905

UNINDEXED = frozenset(
    """a about after again all also am an and any are as at be because been before being but by can could d did didn do
    does doesn doing don for from had has have having he her here hers him his how i if in into is isn it its just ll m
    me more most my no nor not of on or our ours re s she should so some such t than that the their them then there
    these they this those to too us ve very was we were what when where which while who whom why will with would you
    your yours 的 了 是 吗 呢 吧 啊 我 你 什么 怎么 一下 一个 这个 那个 可以 我们 你们 多少 是多 是什""".split()
)
"""No text has these as terms. Stored indexes depend on the list, so a change to it needs a migration."""

UNSOUGHT = frozenset(
    """actually ago earlier get give go got great hello help hi know lately let like lot make many maybe mention might
    much need ok okay one please pretty previous quite really recently remember remind said say something sure tell
    thank thing think told try use want well wonder yes
    好 要 有 想 看 说 请 能 会 和 对 不 把 给 到 去 来 做 用 都 也 就 还 再 个 一 上 下 中 里 嗯 行""".split()
)
"""Indexed, but not looked for: the small talk around a request."""

BETWEEN_WORDS = (
    "请问|请帮|帮我|告诉|谢谢|你好|可以|能不能|有没有|需要|应该|如何|为什么|什么|怎么样?|多少|多久|一下|一个|哪[个里些儿]?"
    "|[这那][个些]?|[我你]们?|[您的了吗呢吧啊呀是在把给]|[Gg]ood (?:morning|afternoon|evening)"
)
"""The same for phrases, and for Chinese, which has no spaces. Cutting a query here spares the bigrams across a cut."""
