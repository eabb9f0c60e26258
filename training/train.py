"""Train the sentence scorer: `python training/train.py` writes the weights, `--evaluate` prints held-out figures."""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from trimtab.history.scorer import (
    WEIGHT_SCALE,
    WEIGHTS_FILE,
    Scores,
    WordClasses,
    feature_value,
    features,
    token_classes,
    tokenize,
)

HERE = Path(__file__).parent
LABELS = Scores._fields
COPIES = 5  # altered copies of each sentence
FILLINGS = 12  # sentences made from each frame
INVERSE_PENALTY = 1.0
DROPOUT = 0.25  # share of each training sentence's features that is hidden, so that no single word decides
RARE_LABEL_WEIGHT = 4  # for the sentences of a label that is outnumbered ten to one or more
COMMON_LABELS = ("rule", "lasting")
PUBLISHED_PROSE = ("articles", "essays", "exposition", "reading")  # a user may have typed these or pasted them
SMALLEST_WEIGHT = 15  # in hundredths: a feature that reaches it for no label is left out
FEWEST_USES = 2  # written sentences that must share a feature
ORDER_OPENINGS = {"ACT", "AVOID", "DONT", "KEEP", "MAKE", "NOT", "ONLY", "PLEASE", "STYLE", "SHOULD"}
SIGNS_OF_LASTING = {
    "ALL",
    "ALWAYS",
    "BAN",
    "CONSENT",
    "HABIT",
    "HEALTH",
    "IF",
    "MY",
    "ONWARD",
    "POLICY",
    "RECURRING",
    "WE",
}

# Words that may open any kind of sentence, so that they say nothing about its label.
OPENERS = {
    "en": "Oh, and|By the way,|Also,|btw|OK so|And|Well,|Hmm,|One more thing:|Honestly,|Right,|So|Anyway,|Thanks, and",
    "zh": "对了，|另外，|还有，|顺便说一下，|嗯，|那个，|哦对，|好的，|说实话，|然后|话说|谢谢，|行，|再说一句，",
}
JOINTS = {"en": " and |, |, so |, but | because |, then ", "zh": "，|，然后|，所以|，但是"}
CLOSERS = {"en": ", thanks|, ok|, by the way|, btw|, though| lol", "zh": "，谢谢|啊|哈|哦|呀|，好吧"}


class Example(NamedTuple):
    text: str
    labels: frozenset[str]
    unknown: frozenset[str]
    """Labels that it may or may not deserve, and is not trained on."""
    language: str
    domain: str


def read_classes() -> WordClasses:
    classes = {}
    for line in (HERE / "word_classes.txt").read_text(encoding="utf-8").splitlines():
        name, _, words = line.partition(": ")
        for word in words.split(", "):
            classes[" ".join(tokenize(word))] = name
    return classes


def read_sections(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line with the `[heading]` above it."""
    heading = ""
    for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
        if line.startswith("["):
            heading = line.strip("[]")
        else:
            yield heading, line


def read_labelled(path: Path) -> Iterator[Example]:
    domain, language = path.stem.split(".")
    for heading, line in read_sections(path):
        words = set(heading.split()) - {"other"}
        labels, unknown = {w for w in words if w[0] != "?"}, {w[1:] for w in words if w[0] == "?"}
        if not labels | unknown <= set(LABELS):
            raise ValueError(f"{path.name}: unknown label in [{heading}]")
        if "for_now" not in labels:
            if "amendment" in labels:
                unknown |= {"lasting", "change", "for_now"}
            elif "rule" in labels:
                labels.add("lasting")
        if labels.isdisjoint({"rule", "lasting"}):
            unknown.add("errand")
        if "one_off" in labels:
            unknown.add("for_now")
        if domain in PUBLISHED_PROSE:
            unknown |= {"pasted", "others"}
        yield Example(line, frozenset(labels), frozenset(unknown - labels), language, domain)


def read_examples() -> list[Example]:
    paths = sorted((HERE / "text").glob("*.txt"))
    return list({example.text: example for path in paths for example in read_labelled(path)}.values())


def filled_frames(language: str, chance: random.Random) -> Iterator[Example]:
    """Put the same subjects into frames of every label, so that the frame is learnt and not the subject."""
    slots = defaultdict(list)
    for slot, words in read_sections(HERE / "frames" / f"slots.{language}.txt"):
        slots[slot].append(words)
    for frame in read_labelled(HERE / "frames" / f"frames.{language}.txt"):
        for _ in range(FILLINGS):
            yield frame._replace(text=re.sub(r"{(\w+)}", lambda slot: chance.choice(slots[slot[1]]), frame.text))


def altered(example: Example, asides: list[str], chance: random.Random) -> Example:
    """Say the same thing the way people type: with filler, a typo, no punctuation, or beside an aside."""
    text, language = example.text, example.language
    space = " " if language == "en" else ""
    if example.labels.isdisjoint({"small_talk", "pasted", "introduces"}):
        roll = chance.random()
        if roll < 0.3:
            text = chance.choice(OPENERS[language].split("|")) + space + text
        elif roll < 0.5:
            text = chance.choice(asides).rstrip(".。") + "," + space + text
        elif roll < 0.58 and text[-1] in ".。":
            text = text[:-1] + "," + space + chance.choice(asides)
        elif roll < 0.68:
            text = text.rstrip(".。") + chance.choice(CLOSERS[language].split("|"))
    if chance.random() < 0.25:
        text = text.translate(str.maketrans("", "", ",?，？"))
    if chance.random() < 0.3 and len(text) > 12:
        slip = chance.randrange(len(text))
        text = text[:slip] + text[slip + 1 :]
    return example._replace(text=text)


def augmented(examples: list[Example]) -> list[Example]:
    chance = random.Random(0)
    statements = [
        e
        for e in examples
        if not e.labels and e.unknown == {"errand"} and e.text[-1] in ".。" and len(tokenize(e.text)) < 16
    ]
    asides = {language: [e.text for e in statements if e.language == language] for language in OPENERS}
    framed = [example for language in OPENERS for example in filled_frames(language, chance)]
    sources = examples * COPIES + framed
    altered_copies = [altered(example, asides[example.language], chance) for example in sources]
    joined = [*run_ons(examples, chance), *with_questions(examples + framed, chance), *with_spans(examples, chance)]
    return examples + framed + altered_copies + joined


def with_spans(examples: list[Example], chance: random.Random) -> Iterator[Example]:
    """Open or close an order with how long it holds, which then decides its reach whatever it asks for."""
    for language, comma in ("en", ", "), ("zh", "，"):
        own = [e for e in examples if e.language == language]
        orders = [e for e in own if e.labels == {"rule"} and "lasting" in e.unknown]
        for span in [e for e in own if e.domain == "spans" and "for_now" in e.labels] * FILLINGS if orders else ():
            parts = [span.text, chance.choice(orders).text.rstrip(".。")][:: chance.choice((1, 1, -1))]
            yield span._replace(
                text=comma.join(parts), labels=frozenset({"for_now"}), unknown=frozenset({"rule", "one_off", "errand"})
            )


def with_questions(examples: list[Example], chance: random.Random) -> Iterator[Example]:
    """Join a question to what is said of a person or a time, as people do: "She is vegan, what can I cook?"."""
    for language, joints in JOINTS.items():
        own = [e for e in examples if e.language == language]
        questions = [e.text for e in own if e.labels <= {"task"} and e.text[-1] in "?？"]
        for said in (
            e
            for e in own
            if e.labels & {"for_now", "others", "change"} or ("rule" in e.unknown and "lasting" in e.labels)
        ):
            text = said.text.rstrip(".。") + chance.choice(joints.split("|")[:3]) + chance.choice(questions)
            yield said._replace(text=text, unknown=said.unknown | {"task"})


def run_ons(examples: list[Example], chance: random.Random) -> Iterator[Example]:
    """Join sentences that have no label, so that length is not taken for a rule."""
    for language, joints in JOINTS.items():
        plain = [e for e in examples if e.language == language and e.labels | e.unknown <= {"task", "errand"}]
        for first in plain:
            parts = [first, *chance.sample(plain, chance.choice((1, 1, 2)))]
            text = chance.choice(joints.split("|")).join(part.text.rstrip(".。?？") for part in parts)
            yield first._replace(text=text, labels=frozenset(), unknown=frozenset({"task", "errand"}))


def with_reach_open(example: Example, classes: WordClasses) -> Example:
    """A bare order such as "Use tabs." does not say how long it holds, so it teaches nothing about reach."""
    kinds = token_classes(tokenize(example.text), classes)
    if example.labels == {"rule", "lasting"} and kinds[0] in ORDER_OPENINGS and SIGNS_OF_LASTING.isdisjoint(kinds):
        return example._replace(labels=frozenset({"rule"}), unknown=example.unknown | {"lasting", "for_now"})
    return example


def vectors(examples: list[Example], classes: WordClasses) -> list[dict[str, float]]:
    found = (sorted(features(example.text, classes)) for example in examples)
    return [dict.fromkeys(names, feature_value(len(names))) for names in found]


def fit_label(label: str, matrix: csr_matrix, examples: list[Example]) -> LogisticRegression:
    known = [at for at, example in enumerate(examples) if label not in example.unknown]
    weight = 1 if label in COMMON_LABELS else RARE_LABEL_WEIGHT
    model = LogisticRegression(
        C=INVERSE_PENALTY, class_weight={True: weight}, solver="liblinear", dual=True, tol=0.1, random_state=0
    )
    return model.fit(matrix[known], [label in examples[at].labels for at in known])


def fit(examples: list[Example], classes: WordClasses) -> tuple[DictVectorizer, np.ndarray, np.ndarray]:
    """Return the feature names, and the weights (feature by label) and biases in hundredths."""
    uses = Counter(name for example in examples for name in features(example.text, classes))
    vectorizer = DictVectorizer().fit([{name: 1 for name, count in uses.items() if count >= FEWEST_USES}])
    examples = augmented([with_reach_open(example, classes) for example in examples])
    matrix = vectorizer.transform(vectors(examples, classes))
    matrix.data *= (np.random.default_rng(0).random(matrix.nnz) >= DROPOUT) / (1 - DROPOUT)
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    models = [fit_label(label, matrix, examples) for label in LABELS]
    weights = np.rint(np.array([model.coef_[0] for model in models]).T * WEIGHT_SCALE).astype(int)
    weights[np.abs(weights).max(axis=1) < SMALLEST_WEIGHT] = 0
    return vectorizer, weights, np.rint([model.intercept_[0] * WEIGHT_SCALE for model in models]).astype(int)


def write_weights(examples: list[Example], classes: WordClasses) -> None:
    vectorizer, weights, bias = fit(examples, classes)
    named = zip(vectorizer.feature_names_, weights, strict=True)
    rows = {name: " ".join(map(str, row)) for name, row in named if row.any()}
    model = {"bias": bias.tolist(), "classes": classes, "weights": rows}
    WEIGHTS_FILE.write_text(json.dumps(model, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")
    print(f"{len(examples)} sentences, {len(rows)} features, {WEIGHTS_FILE.stat().st_size // 1000} kB")


def evaluate(examples: list[Example], classes: WordClasses, folds: int = 5) -> None:
    """Score each domain with a model that saw none of it, in either language."""
    domains = sorted({example.domain for example in examples})
    tested: list[Example] = []
    logits = []
    for fold in range(folds):
        held_out = domains[fold::folds]
        vectorizer, weights, bias = fit([e for e in examples if e.domain not in held_out], classes)
        unseen = [e for e in examples if e.domain in held_out]
        tested += unseen
        logits.append((vectorizer.transform(vectors(unseen, classes)) @ weights + bias) / WEIGHT_SCALE)
    print("| Language | Label | Sentences | ROC AUC | Average precision | Precision at 0.5 | Recall at 0.5 |")
    print("|---|---|---|---|---|---|---|")
    for language in OPENERS:
        for label, scored in zip(LABELS, np.vstack(logits).T, strict=True):
            chosen = np.array([e.language == language and label not in e.unknown for e in tested])
            column = scored[chosen]
            truth = np.array([label in e.labels for e in tested])[chosen]
            figures = roc_auc_score(truth, column), average_precision_score(truth, column)
            figures += truth[column > 0].mean(), (column[truth] > 0).mean()
            print(f"| {language} | `{label}` | {truth.sum()} | " + " | ".join(f"{x:.3f}" for x in figures) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluate", action="store_true", help="print held-out figures and write nothing")
    (evaluate if parser.parse_args().evaluate else write_weights)(read_examples(), read_classes())
