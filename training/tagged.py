"""The tagged messages in `messages/`, and variants of them that teach what does not matter."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from train import HERE, Example

from trimtab.history.authors import message_voices, sentences_in
from trimtab.history.rules.bearing import Inputs, inputs_of
from trimtab.history.scorer import score

TAGS = "QCLPOBN"  # in the order of `Bearing`
OWN = "CLPBN"  # any tag that the user's words about themself may have
HARMLESS = "PBN"
# For a sentence that has several: half of one is worth keeping.
PRECEDENCE = ("C", "L", "CL", OWN, "Q", "P", "O", "B", "N", HARMLESS)
TAG_OF_LABEL = {"change": "C", "lasting": "CL", "for_now": "P", "one_off": "P", "others": "O"}
MIXED = 0.3  # the share of messages that also appear beside an unrelated fact
FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b|我|本人")


class Part(NamedTuple):
    tag: str
    text: str


class Message(NamedTuple):
    parts: list[Part]
    language: str
    topic: str

    @property
    def tags(self) -> set[str]:
        return {part.tag for part in self.parts}

    def of(self, *parts: Part) -> "Message":
        """Another in the same language."""
        space = " " if self.language == "en" else ""
        return self._replace(parts=[Part(tag, ended(text.strip(), self.language) + space) for tag, text in parts])


def ended(text: str, language: str) -> str:
    return text + (".", "。")[language == "zh"] if text[-1:].isalnum() else text


def read_messages() -> Iterator[Message]:
    for path in sorted((HERE / "messages").glob("*.txt")):
        topic, language = path.stem.split(".")
        for line in path.read_text(encoding="utf-8").splitlines():
            before, *rest = re.split(rf"\[([{TAGS}])\]", line.replace("\\n", "\n"))
            if before or not rest:
                raise ValueError(f"{path.name}: a line opens without a tag: {line}")
            yield Message(list(map(Part, rest[::2], rest[1::2])), language, topic)


def as_messages(examples: list[Example]) -> Iterator[Message]:
    """The scorer's sentences whose labels settle a tag. These plain cases keep the hard ones in proportion."""
    for example in examples:
        tags = [tag for label, tag in TAG_OF_LABEL.items() if label in example.labels]
        if tags or (example.labels <= {"task", "errand", "small_talk"} and example.unknown <= {"task"}):
            yield Message([Part(tags[0] if tags else HARMLESS, example.text)], example.language, example.domain)


def as_read(message: Message) -> tuple[list[Inputs], list[str]]:
    """The sentences that the engine takes for the user's own, as the network gets them, and their tags."""
    text = "".join(part.text for part in message.parts)
    tags = [part.tag for part in message.parts for _ in part.text]
    voices = message_voices(text)
    spans, has_paste = sentences_in(text, voices), any(span.voice != "user" for span in voices)
    inputs = [inputs_of(text[start:end], score(text[start:end]), has_paste) for start, end in spans]
    return inputs, [min(set(tags[start:end]), key=PRECEDENCE.index) for start, end in spans]


def variants(messages: list[Message], chance: random.Random) -> Iterator[tuple[Message, list[Message]]]:
    for language in ("en", "zh"):
        own = [message for message in messages if message.language == language]
        plain = [message for message in own if message.tags & {"L", "C"} and message.tags <= {"L", "C", "N"}]
        facts = [part for message in plain for part in message.parts if part.tag != "N"]
        facts = [part for part in facts if FIRST_PERSON.search(part.text)]
        requests = [part for message in plain for part in message.parts if part.tag == "N"]
        for message in own:
            yield (
                message,
                [
                    *run_on(message, chance),
                    *recast(message, facts, requests, chance),
                    *beside(message, chance.choice(facts), chance),
                ],
            )


def run_on(message: Message, chance: random.Random) -> Iterator[Message]:
    """Two parts joined by a comma, or by no mark at all."""
    if len(parts := list(message.parts)) > 1:
        at, joint = chance.randrange(len(parts) - 1), chance.choice([(", ", "，")[message.language == "zh"], " "])
        parts[at] = Part(parts[at].tag, parts[at].text.rstrip(".。!！:： \n") + joint)
        yield message._replace(parts=parts)


def recast(message: Message, facts: list[Part], requests: list[Part], chance: random.Random) -> Iterator[Message]:
    """What is said does not make it a paste, and neither does a question before it. Only its framing does."""
    pasted = [part for part in message.parts if part.tag == "Q"]
    if pasted and "N" in message.tags:
        if FIRST_PERSON.search(pasted[0].text):
            said = message.of(*chance.sample(facts, chance.randint(1, 3))).parts
            text = "".join(part.text for part in said).rstrip() + pasted[0].text[len(pasted[0].text.rstrip()) :]
            yield message._replace(parts=[Part("Q", text) if part is pasted[0] else part for part in message.parts])
        own, request = Part(OWN, pasted[0].text.strip(' \n"“”')), chance.choice(requests)
        yield message.of(*chance.choice([(own,), (own, request), (request, own)]))
    elif message.tags == {"L", "N"} and chance.random() < MIXED:
        yield message.of(
            *(each for p in message.parts for each in ([p, chance.choice(facts)] if p.tag == "L" else [p]))
        )
    elif not pasted and len(message.parts) > 1:
        yield message.of(*reversed(message.parts))
    elif message.tags <= {"L", "C", "O"}:
        yield message.of(*chance.sample([*message.parts, chance.choice(requests)], 2))


def beside(message: Message, fact: Part, chance: random.Random) -> Iterator[Message]:
    """A fact lasts, whatever else its message holds. After a paste it would belong to the paste."""
    if not message.tags & {"L", "C"} and message.parts[0].tag != "Q" and chance.random() < MIXED:
        is_last = "Q" not in message.tags and chance.random() < 0.5
        parts = message.of(fact).parts + message.parts
        yield message.of(*message.parts, fact) if is_last else message._replace(parts=parts)
