"""A stand-in provider that also answers the question of `summarizer="same"`."""

import asyncio
import threading

from aiohttp import web

from tests.upstream import PATIENCE, REPLIES, Upstream, _events, chat_reply, size_of
from trimtab.engine.same_model import THREAD_NAME
from trimtab.wire.aside import read_answer

QUESTION = "Write a handover"
FINDING = "Every parcel so far was punctual."
GOOD = f"<handover>\nOpen work: trace the next batch.\nFindings: {FINDING}\nPresent state: nothing is lost.</handover>"


class Provider(Upstream):
    """`summary` is its answer, as text or as a status and a body. It is held back while `release` is clear."""

    def __init__(self):
        super().__init__()
        self.summary, self.release, self.finished = GOOD, threading.Event(), threading.Event()
        self.release.set()

    @property
    def questions(self):
        return [call for call in self.calls if QUESTION in call.text]

    @property
    def size_asked(self):
        return size_of(self.questions[-1].body)

    def answer_to_summary(self):
        return read_answer(chat_reply(self.summary, 1)[0])

    async def _handle(self, request):
        is_question = QUESTION.encode() in await request.read()
        # The ordinary handler records the request, and refuses it if it is invalid.
        response = await super()._handle(request)
        if not is_question or response.status != 200:
            return response
        while not self.release.is_set():
            await asyncio.sleep(0.005)
        if isinstance(self.summary, tuple):
            return web.json_response(self.summary[1], status=self.summary[0])
        body = await request.json()
        whole, events = REPLIES[request.path.rpartition("/")[2]](self.summary, size_of(body))
        return _events(events) if body.get("stream") else web.json_response(whole)


def settle():
    """Wait for the summaries that are being written."""
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME and thread.is_alive():
            thread.join(PATIENCE)


def summarised(call):
    return FINDING in call.text
