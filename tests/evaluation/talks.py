"""Small conversations for the evaluation tests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from trimtab.evaluation import Case
from trimtab.evaluation.writing import Writer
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
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            seen.append((self.path, body, self.headers))
            reply = answer(json.dumps(body, ensure_ascii=False))
            shapes = {
                "completions": {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]},
                "messages": {"content": [{"type": "text", "text": reply}], "stop_reason": "end_turn"},
                "responses": {"output": [{"type": "message", "content": [{"type": "output_text", "text": reply}]}]},
            }
            status, payload = reply if isinstance(reply, tuple) else (200, shapes[self.path.rpartition("/")[2]])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(payload).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            server.shutdown()
