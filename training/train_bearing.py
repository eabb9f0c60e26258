"""Train the reader of whole messages: `python training/train_bearing.py` writes its weights.

It takes the sentence scorer's output, so run it again after `train.py`. `--evaluate` prints held-out figures.
"""

import argparse
import json
import random
from base64 import b64encode
from collections import Counter
from typing import NamedTuple

import torch
from tagged import ONWARD, TAGS, Message, as_messages, as_read, read_messages, variants
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from train import LABELS, Example, read_classes, read_examples, with_reach_open

from trimtab.history.rules.bearing import SCALE, WEIGHTS_FILE, Bearing, Inputs, inputs_of
from trimtab.history.scorer import score

WIDTH, FILTERS, HIDDEN = 48, 160, 80
EPOCHS, BATCH, RATE = 24, 32, 3e-3
HIDDEN_UNITS = 0.1  # the share of stems, classes and pairs that training hides, so that no single word decides
VARIED = 0.4  # the share of messages that an epoch meets as one of their variants
SMOOTHING, SEED = 0.05, 0
FEWEST_USES = 4
# Applied after training. Pastes would get through far more often than facts are lost, and a missed change leaves a
# wrong statement in view.
ODDS = {"Q": 2.5, "C": 2.0}
ONWARD_WEIGHT = 2  # of the tags that give later messages a setting, which few sentences have
SENTENCE_WEIGHT = 3  # of the second task: the scorer's labels for the sentences in `text/`


class Encoded(NamedTuple):
    units: list[Tensor]
    signs: Tensor
    allowed: Tensor
    """For each sentence, the tags that would be right."""
    onward: Tensor


class Network(nn.Module):
    def __init__(self, units: int, signs: int) -> None:
        super().__init__()
        self.vectors = nn.Embedding(units + 1, WIDTH, padding_idx=0, sparse=True)
        self.vectors.weight.data *= 0.05
        self.filters = nn.Linear(4 * WIDTH, FILTERS)
        self.hidden = nn.Linear(3 * (FILTERS + signs), HIDDEN)
        self.output, self.labels = nn.Linear(HIDDEN, len(TAGS + ONWARD)), nn.Linear(FILTERS, len(LABELS))

    def responses(self, sentences: list[Tensor]) -> Tensor:
        units = pad_sequence(sentences, batch_first=True)
        is_token = torch.arange(units.shape[1]) < torch.tensor([len(each) for each in sentences])[:, None]
        if self.training:
            units = units * (torch.rand(units.shape) > HIDDEN_UNITS)
        vectors = functional.dropout(self.vectors(units).sum(2), 0.3, self.training)
        so_far = vectors.cumsum(1) / torch.arange(1, units.shape[1] + 1).sqrt()[:, None]
        padded = functional.pad(vectors, (0, 0, 1, 1))
        found = self.filters(torch.cat([padded[:, :-2], vectors, padded[:, 2:], so_far], 2)).relu()
        return functional.dropout((found * is_token[..., None]).amax(1), 0.3, self.training)

    def forward(self, messages: list[Encoded]) -> Tensor:
        """Training messages are short, so all of a message's sentences are each other's neighbours."""
        lengths = [len(message.units) for message in messages]
        responses = self.responses([sentence for message in messages for sentence in message.units])
        responses = torch.cat([responses, torch.cat([message.signs for message in messages])], 1)
        own = pad_sequence(responses.split(lengths), batch_first=True)
        before = functional.pad(own.cummax(1)[0], (0, 0, 1, 0))[:, :-1]
        after = functional.pad(own.flip(1).cummax(1)[0].flip(1), (0, 0, 0, 1))[:, 1:]
        read = torch.cat([own, before, after], 2)[torch.arange(own.shape[1]) < torch.tensor(lengths)[:, None]]
        return self.output(functional.dropout(self.hidden(read).relu(), 0.2, self.training))

    @torch.no_grad()
    def verdicts(self, messages: list[Encoded]) -> list[Tensor]:
        logits = torch.cat([self.eval()(messages[at : at + 128]) for at in range(0, len(messages), 128)])
        found = torch.cat([logits[:, : len(TAGS)].softmax(1), logits[:, len(TAGS) :].sigmoid()], 1)
        return list(found.split([len(message.units) for message in messages]))


class Trainer:
    def __init__(self, messages: list[Message], examples: list[Example]) -> None:
        alone = [inputs_of(example.text, score(example.text), False) for example in examples]
        variety = [*variants(messages, random.Random(0)), *((message, []) for message in as_messages(examples))]
        read = [*alone, *(inputs for message in messages for inputs in as_read(message).inputs)]
        uses = Counter(unit for inputs in read for units in inputs.units for unit in units if unit)
        self.numbers = {unit: at for at, unit in enumerate((u for u, n in uses.items() if n >= FEWEST_USES), 1)}
        forms = ([self.encoded(form) for form in (message, *others)] for message, others in variety)
        self.forms = [kept for each in forms if (kept := [form for form in each if form.units])]
        labels = ([-1.0 if label in e.unknown else float(label in e.labels) for label in LABELS] for e in examples)
        self.sentences = list(zip(map(self.units, alone), labels, strict=True))

    def units(self, inputs: Inputs) -> Tensor:
        return torch.tensor([[self.numbers.get(unit, 0) for unit in units] for units in inputs.units])

    def encoded(self, message: Message) -> Encoded:
        inputs, tags, onward = as_read(message)
        allowed = torch.tensor([[tag in any_of for tag in TAGS] for any_of in tags])
        signs = torch.tensor([each.signs for each in inputs])
        return Encoded(list(map(self.units, inputs)), signs, allowed, torch.tensor(onward))

    def fit(self) -> Network:
        torch.manual_seed(SEED)
        chance, network = random.Random(SEED), Network(len(self.numbers), self.forms[0][0].signs.shape[1])
        dense = [weights for weights in network.parameters() if weights is not network.vectors.weight]
        optimisers = torch.optim.Adam(dense), torch.optim.SparseAdam([network.vectors.weight])
        for epoch in range(EPOCHS):
            drawn = [
                chance.choice(forms[1:] or forms) if chance.random() < VARIED else forms[0] for forms in self.forms
            ]
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = RATE * (1 - epoch / EPOCHS)
            for batch in batches(drawn, chance):
                network.zero_grad()
                loss = message_loss(network, batch)
                (loss + SENTENCE_WEIGHT * self.sentence_loss(network, chance)).backward()
                for optimiser in optimisers:
                    optimiser.step()
        network.output.bias.data += torch.tensor([ODDS.get(tag, 1.0) for tag in TAGS + ONWARD]).log()
        return network.eval()

    def sentence_loss(self, network: Network, chance: random.Random) -> Tensor:
        units, labels = zip(*chance.sample(self.sentences, BATCH), strict=True)
        return label_loss(network.labels(network.responses(list(units))), torch.tensor(labels))


def label_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """A negative truth is unknown."""
    return functional.binary_cross_entropy_with_logits(logits, truth.clamp(min=0), weight=(truth >= 0).float())


def batches(messages: list[Encoded], chance: random.Random) -> list[list[Encoded]]:
    """Messages of about one length go together, which halves the work spent on padding."""
    ordered = sorted(messages, key=lambda message: max(map(len, message.units)) * chance.uniform(0.7, 1.3))
    found = [ordered[at : at + BATCH] for at in range(0, len(ordered), BATCH)]
    return chance.sample(found, len(found))


def message_loss(network: Network, messages: list[Encoded]) -> Tensor:
    logits, onward = network(messages).split([len(TAGS), len(ONWARD)], 1)
    logs, allowed = logits.log_softmax(1), torch.cat([message.allowed for message in messages])
    loss = -(logs.masked_fill(~allowed, -torch.inf).logsumexp(1).mean() + SMOOTHING * logs.mean())
    return loss + ONWARD_WEIGHT * label_loss(onward, torch.cat([message.onward for message in messages]))


def stored(weights: Tensor) -> list[str]:
    rows = (weights.detach() * SCALE).round().clamp(-127, 127).to(torch.int8)
    return [b64encode(row.numpy().tobytes()).decode() for row in rows]


def write_weights(messages: list[Message], examples: list[Example]) -> None:
    trainer = Trainer(messages, examples)
    network = trainer.fit()
    matrices = [(part, network.filters.bias) for part in network.filters.weight.split(WIDTH, 1)]
    matrices += [(layer.weight, layer.bias) for layer in (network.hidden, network.output)]
    model = {
        "vectors": dict(zip(trainer.numbers, stored(network.vectors.weight[1:]), strict=True)),
        "layers": [(stored(weights.T), (bias * SCALE**2).round().int().tolist()) for weights, bias in matrices],
    }
    WEIGHTS_FILE.write_text(json.dumps(model, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")
    print(f"{len(messages)} messages, {len(trainer.numbers)} units, {WEIGHTS_FILE.stat().st_size // 1000} kB")


def evaluate(messages: list[Message], examples: list[Example]) -> None:
    """Train without every fourth topic, and count the sentences of those that would be kept."""
    held_out = sorted({message.topic for message in messages})[::4]
    trainer = Trainer([message for message in messages if message.topic not in held_out], examples)
    tested = [message for message in messages if message.topic in held_out and as_read(message).inputs]
    counts, kept = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for message, verdicts in zip(tested, trainer.fit().verdicts(list(map(trainer.encoded, tested))), strict=True):
        for tag, verdict in zip(as_read(message).tags, verdicts.tolist(), strict=True):
            counts[message.language, tag] += 1
            kept[message.language, tag] += (bearing := Bearing(*verdict)).lasting + bearing.change > 0.5
    print("| Language | Tag | Sentences | Kept |\n|---|---|---|---|")
    for (language, tag), count in sorted(counts.items()):
        print(f"| {language} | {Bearing._fields[TAGS.index(tag)]} | {count} | {kept[language, tag] / count:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluate", action="store_true", help="print held-out figures and write nothing")
    run, classes = evaluate if parser.parse_args().evaluate else write_weights, read_classes()
    torch.set_num_threads(1)
    run(list(read_messages()), [with_reach_open(example, classes) for example in read_examples()])
