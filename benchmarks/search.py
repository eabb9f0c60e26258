"""Time knowledge-base search over generated English and Chinese text with Zipf-distributed words.

Usage: python benchmarks/search.py STORE [--chunks 100000]

STORE is a SQLite file or a PostgreSQL URL. It is filled on the first run, and reused after that.
"""

import argparse
import random
import statistics
import time
from itertools import accumulate

from trimtab.memory.knowledge import Knowledge
from trimtab.store.database import Database

VOCABULARY = 50_000
WORDS_IN_CHUNK = 120
CHUNKS_IN_DOCUMENT = 500
QUERIES = 200
FUNCTION_WORDS = {
    "en": "the of and to a in is that for it as was with be by on not he this are or his from at which but have an",
    "zh": "的 了 是 在 和 我 有 这 不 也 就 都 一个 我们 可以",
}
QUESTIONS = {
    "en": [
        "What is the {} {} for {}?",
        "How do I {} the {} when a {} has no {}?",
        "Could you please tell me why our {} {} was {} after the {} of {} {}?",
    ],
    "zh": ["{}{}的{}是什么？", "请问怎么{}{}，{}在哪里{}？", "我们的{}{}为什么{}了，{}需要{}{}吗？"],
}


def zipf(size):
    return list(accumulate(1 / rank for rank in range(1, size + 1)))


class Language:
    def __init__(self, name):
        self.name, rng = name, random.Random(name)
        self.function_words = FUNCTION_WORDS[name].split()
        words = dict.fromkeys(self.function_words)
        syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"]
        characters, weights = [chr(0x5000 + offset) for offset in range(3500)], zipf(3500)
        while len(words) < VOCABULARY:
            if name == "en":
                words["".join(rng.choices(syllables, k=rng.choice([2, 3, 3, 4])))] = None
            else:
                words["".join(rng.choices(characters, cum_weights=weights, k=rng.choice([1, 2, 2, 2, 3])))] = None
        self.words, self.weights = list(words), zipf(VOCABULARY)

    def chunk_words(self, number):
        rng = random.Random(f"{self.name}{number}")
        return rng.choices(self.words, cum_weights=self.weights, k=WORDS_IN_CHUNK)

    def chunk(self, number):
        words, (space, stop) = self.chunk_words(number), (" ", ". ") if self.name == "en" else ("", "。")
        return stop.join(space.join(words[start : start + 15]) for start in range(0, len(words), 15))

    def question(self, number, rng):
        """A question made of words of one chunk, common and rare alike, and those words."""
        template = rng.choice(QUESTIONS[self.name])
        content = [word for word in self.chunk_words(number) if word not in self.function_words]
        words = rng.sample(content, template.count("{}"))
        return template.format(*words), words


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return (time.perf_counter() - start) * 1000, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="of the questions")
    options = parser.parse_args()
    database = Database(options.store)
    knowledge = Knowledge(database, "benchmark", time.time)
    languages = [Language("en"), Language("zh")]

    if not knowledge.list():
        spent = 0
        for first in range(0, options.chunks, CHUNKS_IN_DOCUMENT):
            numbers = range(first, min(first + CHUNKS_IN_DOCUMENT, options.chunks))
            text = "\n".join(f"# §\n{languages[number % 2].chunk(number)}" for number in numbers)
            spent += timed(knowledge.add_text, text, source=f"document {first}")[0]
        print(f"added in {spent / 1000:.0f} s")
    print(f"{sum(source.chunks for source in knowledge.list()):,} chunks in {database.name}")

    rng = random.Random(options.seed)
    for parity, language in enumerate(languages):
        times, answered = [], 0
        for _ in range(QUERIES):
            question, words = language.question(rng.randrange(parity, options.chunks, 2), rng)
            spent, found = timed(knowledge.search, question)
            times.append(spent)
            answered += any(all(word in chunk.text for word in words) for chunk in found)
        print(
            f"{language.name}: median {statistics.median(times):.1f} ms, "
            f"95th percentile {statistics.quantiles(times, n=20)[-1]:.1f} ms, "
            f"a chunk with all the words in the top four {answered / QUERIES:.0%}"
        )

    empty = Knowledge(database, "empty", time.time)
    searches = [timed(empty.search, "anything")[0] for _ in range(1000)]
    print(f"nothing stored: search {statistics.median(searches):.2f} ms")


if __name__ == "__main__":
    main()
