"""Small conversations for the evaluation tests."""

from contextlib import contextmanager

from tests.upstream import REPLIES, Upstream
from trimtab.evaluation import Case
from trimtab.evaluation.turns import Writer
from trimtab.wire import WIRES

RULE = "Never delete anything under /srv/archive."


class Talk:
    def __init__(self, wire="chat"):
        self.wire, self.messages = WIRES[wire], []
        self._write, self._fillers = Writer(self.wire, "call"), 0

    def turn(self, asked, *steps, answer="Done."):
        self.messages += self._write.turn(asked, *steps, answer=answer)
        return self

    def filler(self, turns, words=30):
        for _ in range(turns):
            self._fillers = n = self._fillers + 1
            text = " ".join(f"item{n}x{at}" for at in range(words))
            self.turn(f"List shelf {n}.", ("list_shelf", {"shelf": n}, text), answer=f"Shelf {n} is listed.")
        return self

    @property
    def body(self):
        system = self.wire.instruct({self.wire.history_key: self.messages}, "You keep a warehouse in order.")
        return {**system, "model": "small"}

    def case(self, **labels):
        return Case.of(self.body, **{"id": "talk", "wire": self.wire.name, "budget": 1200, **labels})


@contextmanager
def model_server(answer):
    """A loopback server of all three APIs. `answer` turns a request's text into a reply, or a status and a body."""

    def shaped(call):
        reply = answer(call.text)
        return reply if isinstance(reply, tuple) else (200, REPLIES[call.path.rpartition("/")[2]](reply, 0)[0])

    with Upstream(answer=shaped) as server:
        yield f"{server.url}/v1", server.calls
