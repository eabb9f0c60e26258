"""Both errors of the knowledge base's search: answers that it misses, and chunks that it gives for other talk.

Usage: python benchmarks/gate.py UNRELATED FAQ_PAGE...

Each heading of the HTML pages that ends in a question mark is a question, and its section the answer. The answers are
stored without their headings. UNRELATED has one message a line, on other subjects.
"""

import random
import re
import sys
from pathlib import Path

from trimtab import Context
from trimtab.intake.documents import read_document

SMALL = 10


def answers_in(pages):
    answers = {}
    for page in pages:
        _, *parts = re.split(r"(?m)^#{2,4} [\d. ]*(.*)$", read_document(Path(page)))
        pairs = zip(parts[::2], parts[1::2], strict=True)
        answers |= {heading: text for heading, text in pairs if heading.endswith(("?", "？")) and text.strip()}
    return answers


def errors(answers, unrelated):
    """Questions given nothing, questions whose answer is not among the four chunks, and other messages given any."""
    with Context() as context:
        knowledge = context.knowledge()
        for question, text in answers.items():
            knowledge.add_text(text, source=question)
        found = {question: [chunk.source for chunk in knowledge.search(question)] for question in answers}
        return (
            sum(not sources for sources in found.values()) / len(found),
            sum(question not in sources for question, sources in found.items()) / len(found),
            sum(bool(knowledge.search(message)) for message in unrelated) / len(unrelated),
        )


def main():
    unrelated, answers = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines(), answers_in(sys.argv[2:])
    shuffled = random.Random(0).sample(list(answers.items()), len(answers))
    groups = [dict(shuffled[at : at + SMALL]) for at in range(0, len(shuffled) - SMALL + 1, SMALL)]
    for size, bases in ((len(answers), [answers]), (SMALL, groups)):
        rates = [sum(column) / len(bases) for column in zip(*(errors(base, unrelated) for base in bases), strict=True)]
        print("{} answers: nothing found {:.1%}, answer missed {:.1%}, unrelated let in {:.1%}".format(size, *rates))


if __name__ == "__main__":
    main()
