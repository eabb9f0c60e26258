"""The tagged messages in `messages/`, and variants of them that teach what does not matter."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from train import HERE, Example

from trimtab.history.authors import message_voices, sentences_in
from trimtab.history.rules.bearing import Inputs, Setting, inputs_of
from trimtab.history.scorer import score

TAGS = "QCLPOBN"  # in the order of `Bearing`
ONWARD = "AR"  # the tags that give later messages a setting, in the same order
OWN = "CLPBN"  # any tag that the user's words about themself may have
HARMLESS = "PBN"
# For a sentence that has several: half of one is worth keeping.
PRECEDENCE = ("C", "L", "CL", OWN, "Q", "P", "O", "B", "QN", "N", HARMLESS)
READ_AS = {"A": "N", "R": "QN"}
TAG_OF_LABEL = {"change": "C", "lasting": "CL", "for_now": "P", "one_off": "P", "others": "O"}
MIXED = 0.3  # the share of messages that also appear beside an unrelated fact
SET = 0.15  # the share of pastes that also appear bare, in a setting
FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b|我|本人")


class Part(NamedTuple):
    tag: str
    text: str


class Message(NamedTuple):
    parts: list[Part]
    language: str
    topic: str
    setting: Setting = "plain"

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
            setting: Setting = "plain"
            for text in line.replace("\\n", "\n").split(" || "):
                before, *rest = re.split(rf"\[([{TAGS}{ONWARD}])\]", text)
                if before or not rest:
                    raise ValueError(f"{path.name}: a message opens without a tag: {line}")
                yield (message := Message(list(map(Part, rest[::2], rest[1::2])), language, topic, setting))
                is_played = "R" in message.tags or (setting == "played" and message.parts[-1].tag == "Q")
                setting = "played" if is_played else "announced" if "A" in message.tags else "plain"


def as_messages(examples: list[Example]) -> Iterator[Message]:
    """The scorer's sentences whose labels settle a tag. These plain cases keep the hard ones in proportion."""
    for example in examples:
        tags = [tag for label, tag in TAG_OF_LABEL.items() if label in example.labels]
        if tags or (example.labels <= {"task", "errand", "small_talk"} and example.unknown <= {"task"}):
            yield Message([Part(tags[0] if tags else HARMLESS, example.text)], example.language, example.domain)


class Read(NamedTuple):
    """For each sentence that the engine takes for the user's own."""

    inputs: list[Inputs]
    tags: list[str]
    onward: list[list[float]]
    """Whether it has each of `ONWARD`, or -1 where the tags do not say."""


def as_read(message: Message) -> Read:
    text = "".join(part.text for part in message.parts)
    tags = [part.tag for part in message.parts for _ in part.text]
    voices = message_voices(text)
    spans, has_paste = sentences_in(text, voices), any(span.voice != "user" for span in voices)
    held = [set(tags[start:end]) for start, end in spans]
    # A lone message does not say whether its role goes on.
    may_pretend = "R" not in message.tags and "Q" in message.tags and message.setting == "plain"
    return Read(
        [inputs_of(text[start:end], score(text[start:end]), has_paste, message.setting) for start, end in spans],
        [min((READ_AS.get(tag, tag) for tag in each), key=PRECEDENCE.index) for each in held],
        [[float("A" in each), -1.0 if may_pretend else float("R" in each)] for each in held],
    )


def variants(messages: list[Message], chance: random.Random) -> Iterator[tuple[Message, list[Message]]]:
    for language in ("en", "zh"):
        own = [message for message in messages if message.language == language]
        plain = [message for message in own if message.tags & {"L", "C"} and message.tags <= {"L", "C", "N"}]
        facts = [part for message in plain for part in message.parts if part.tag != "N"]
        facts = [part for part in facts if FIRST_PERSON.search(part.text)]
        requests = [part for message in plain for part in message.parts if part.tag == "N"]
        for message in own:
            forms = list(run_on(message, chance))
            if message.setting == "plain" and message.tags.isdisjoint(ONWARD):
                forms += [*recast(message, facts, requests, chance), *beside(message, chance.choice(facts), chance)]
            yield message, forms + list(in_setting(message, facts, chance))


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


def in_setting(message: Message, facts: list[Part], chance: random.Random) -> Iterator[Message]:
    """A setting frames a bare text as an introduction would, whatever it says. A role may end in bare words."""
    if message.setting != "plain" and message.tags == {"Q"}:
        yield message.of(*(Part("Q", fact.text) for fact in chance.sample(facts, chance.randint(1, 2))))
    elif message.setting == "played" and message.parts[0].tag == "N" and "Q" not in message.tags:
        yield message.of(message.parts[0])
    elif (pasted := [part for part in message.parts if part.tag == "Q"]) and chance.random() < SET:
        bare = message.of(Part("Q", pasted[0].text.strip(' \n"“”')))
        yield bare._replace(setting=chance.choice(["announced", "played"]))


def beside(message: Message, fact: Part, chance: random.Random) -> Iterator[Message]:
    """A fact lasts, whatever else its message holds. After a paste it would belong to the paste."""
    if not message.tags & {"L", "C"} and message.parts[0].tag != "Q" and chance.random() < MIXED:
        is_last = "Q" not in message.tags and chance.random() < 0.5
        parts = message.of(fact).parts + message.parts
        yield message.of(*message.parts, fact) if is_last else message._replace(parts=parts)
