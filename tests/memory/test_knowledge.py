import random

import pytest

from tests.upstream import Upstream
from trimtab.errors import ModelError, NotFoundError
from trimtab.intake.documents import chunk
from trimtab.llm.embeddings import Embedder
from trimtab.llm.endpoint import Endpoint
from trimtab.memory.knowledge import Knowledge
from trimtab.store.database import Database

HANDBOOK = """# Handbook

## Refunds
Refunds reach your card within 14 days.

```sh
# not a heading
```

Shipping
--------
Parcels leave the warehouse every morning.

## 请假
员工每年有十天年假，需提前三天申请。
"""


@pytest.fixture
def database(store):
    database = Database(store)
    yield database
    database.close()


def knowledge_of(database, tenant="", embedder=None):
    return Knowledge(database, tenant, lambda: 1_800_000_000.0, embedder and Embedder(embedder))


@pytest.fixture
def knowledge(database):
    return knowledge_of(database)


def sources(documents):
    return [document.source for document in documents]


def test_chunks_follow_headings():
    assert chunk(HANDBOOK) == [
        "Handbook > Refunds\nRefunds reach your card within 14 days.\n\n```sh\n# not a heading\n```",
        "Handbook > Shipping\nParcels leave the warehouse every morning.",
        "Handbook > 请假\n员工每年有十天年假，需提前三天申请。",
    ]
    assert chunk("\ufeff" + HANDBOOK.replace("\n", " \r\n")) == chunk(HANDBOOK)


@pytest.mark.parametrize("seed", range(10))
def test_chunks_are_short_and_lose_nothing(seed):
    rng = random.Random(seed)
    gaps = rng.sample([" ", "", ". ", "。", "\n", "\n\n"], 2)
    text = "".join(f"w{number}{rng.choice(gaps)}" for number in range(2000))
    assert max(map(len, chunk(text))) <= 1000
    assert "".join("".join(chunk(text)).split()) == "".join(text.split())


def test_questions_find_their_section_and_others_find_nothing(knowledge):
    knowledge.add_text(HANDBOOK, source="handbook")
    (found,) = knowledge.search("How long does a refund take?")
    assert ("14 days" in found.text, found.source, found.date, found.version) == (True, "handbook", "2027-01-15", "1")
    assert knowledge.search("The jacket that I bought last Tuesday is far too small, so I would like a refund.") != []
    assert "十天" in knowledge.search("请问我每年有多少天年假？")[0].text
    for query in ("Write a poem about a misty autumn morning by the sea", "今天天气怎么样", "thanks", "?!"):
        assert knowledge.search(query) == []


def test_a_name_finds_its_row_and_a_stray_word_finds_nothing(knowledge):
    rng = random.Random(0)
    words = [f"w{number}" for number in range(3000)] + ["write", "employees"] * 20
    prose = [" ".join(rng.choices(words, k=60)) for _ in range(300)]
    prose[7] += " cat notes.txt | cat"
    knowledge.add_text("\n".join(f"# {number}\n{text}" for number, text in enumerate(prose)), source="manual")
    rows = [f"| Firm{number} | Town{number} | {number} |" for number in range(300)]
    rows[40] = rows[140] = rows[240] = "| Norvik Instruments | Leeds | 150 |"
    knowledge.add_text("\n".join(["| Company | City | No. |", "|-|-|-|", *rows]), source="notices")
    knowledge.add_text("# Refunds\nThey reach your card within 14 days.", source="terms")
    for question in ("How many employees did Norvik Instruments lay off?", "did norvik instruments dismiss any staff"):
        assert sources(knowledge.search(question)) == ["notices"] * 3
    assert sources(knowledge.search("Can I get a refund for my jacket?")) == ["terms"]
    assert knowledge.search("Write me a limerick about my cat") == []


def test_chinese_words_of_any_length_are_found(knowledge):
    for name, text in {
        "moved": "昨天把redis配置迁到了新机房",
        "lunch": "今天中午吃面条",
        "phone": "新手机到了",
    }.items():
        knowledge.add_text(text, source=name)
    for query in ("配置", "机房", "redis", "房", "redis配置放在哪个机房", "ＲＥＤＩＳ"):
        assert sources(knowledge.search(query)) == ["moved"], query


def test_punctuation_is_text(knowledge):
    literals = ["ORD-42", "src/a.py", "C++", "O'Brien", "NOT"]
    knowledge.add_text("ORD-7 and 42 others, src/b.py, in C", source="near misses")
    for literal in literals:
        knowledge.add_text(f"A note about {literal} among several other words here, \0 \ud83d.", source=literal)
    for literal in literals:
        assert sources(knowledge.search(literal))[0] == literal
    for query in ("", "'", '"unmatched', "a AND (", "*", "%s ? :x", "\0", "\ud83d", "NEAR(x y)"):
        assert knowledge.search(query) == []


def test_a_new_version_replaces_the_old_and_unchanged_chunks_keep_their_ids(knowledge):
    first = knowledge.add_text(HANDBOOK, source="handbook", date="2026-01-01")
    (shipping,) = knowledge.search("warehouse")
    assert knowledge.add_text(HANDBOOK, source="handbook") == first
    knowledge.add_text(HANDBOOK.replace("14", "30"), source="handbook")
    (refunds,) = knowledge.search("refunds")
    assert ("30 days" in refunds.text, refunds.version) == (True, "2")
    assert knowledge.search("warehouse")[0].id == shipping.id
    knowledge.remove("handbook")
    assert knowledge.list() == knowledge.search("refunds") == []
    with pytest.raises(NotFoundError):
        knowledge.remove("handbook")


def test_collections_and_tenants_are_separate(database, knowledge):
    for name in ("sales", "legal"):
        knowledge.add_text("Discounts need approval.", source=name, collection=name)
    assert sorted(sources(knowledge.search("discounts"))) == ["legal", "sales"]
    assert sources(knowledge.search("discounts", collections=["sales", "none"])) == ["sales"]
    assert knowledge.search("discounts", collections=[]) == []
    other = knowledge_of(database, "other")
    other.add_text("Lunch is at noon.", source="sales")
    assert (other.search("discounts"), len(other.list()), len(knowledge.list())) == ([], 1, 2)


def test_a_chunk_is_found_by_words_that_are_each_common(knowledge):
    common = ["amber birch", "amber cedar", "birch cedar"]
    sections = [f"# {number}\n{common[number % 3]}" for number in range(6300)]
    sections.insert(6200, "# wanted\namber birch cedar")
    knowledge.add_text("\n".join(sections), source="trees")
    assert knowledge.search("amber birch cedar")[0].text.startswith("wanted")


def test_a_folder_gives_its_documents(knowledge, tmp_path):
    folder = tmp_path / "docs"
    (folder / ".git").mkdir(parents=True)
    (folder / ".git" / "notes.txt").write_text("hidden")
    (tmp_path / "private.txt").write_text("outside")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    (folder / "empty.md").touch()
    (folder / "Page.HTML").write_text("<nav>Menu</nav><h1>Parking</h1><p>Visitors use gate 4.</p><script>x</script>")
    assert sources(knowledge.add(folder)) == [str(folder / "Page.HTML")]
    assert knowledge.search("parking")[0].text == "Parking\nVisitors use gate 4."
    knowledge.remove(folder / ".git" / ".." / "Page.HTML")
    assert knowledge.list() == []


def test_a_removed_document_leaves_the_file(tmp_path):
    knowledge = knowledge_of(Database(tmp_path / "store.db"))
    for text in ("Zanzibar one", "Zanzibar two"):
        knowledge.add_text(text, source="trip")
    knowledge.remove("trip")
    assert not any(b"zanzibar" in file.read_bytes().lower() for file in tmp_path.iterdir())


def by_topic(texts):
    """Like real models, it finds all texts somewhat alike."""
    topics = (("refund", "money back"), ("parcel", "courier"), ("poem",))
    rows = [[float(any(word in text.lower() for word in topic)) for topic in topics] for text in texts]
    return [[2.0, float(not any(row)), *row] for row in rows]


def test_an_embedder_adds_matches_by_meaning(database, knowledge):
    hybrid = knowledge_of(database, embedder=by_topic)
    knowledge.add_text(HANDBOOK, source="handbook", collection="staff")
    assert hybrid.search("money back") == []
    assert hybrid.add_text(HANDBOOK, source="handbook", collection="staff").version == "1"
    (found,) = hybrid.search("money back")
    assert "14 days" in found.text
    assert knowledge.search("money back") == hybrid.search("money back", collections=["x"]) == []
    assert hybrid.search("a poem") == []
    assert "Parcels" in hybrid.search("warehouse")[0].text


def test_a_failing_embedder_stops_an_add_but_not_a_search(database, caplog):
    def flaky(texts):
        return by_topic(texts) if working else []

    working, knowledge = True, knowledge_of(database, embedder=flaky)
    knowledge.add_text(HANDBOOK, source="handbook")
    working = False
    with pytest.raises(ModelError):
        knowledge.add_text("Refunds are gone.", source="handbook")
    assert "14 days" in knowledge.search("refunds")[0].text
    assert "by words alone" in caplog.text


def test_an_endpoint_embeds():
    def answer(call):
        data = [{"index": at, "embedding": vector} for at, vector in enumerate(by_topic(call.body["input"]))]
        return 200 if (call.path, call.body["model"]) == ("/v1/embeddings", "small") else 404, {"data": data[::-1]}

    with Upstream(answer=answer) as server:
        knowledge = knowledge_of(Database(None), embedder=Endpoint(f"{server.url}/v1", "small"))
        knowledge.add_text(HANDBOOK, source="handbook")
        found = knowledge.search("money back")
    assert ["14 days" in document.text for document in found] == [True]
