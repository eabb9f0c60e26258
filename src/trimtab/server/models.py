"""Asking the upstream which models it serves, and with what windows."""

import asyncio
import json
import time
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from yarl import URL

from trimtab.errors import UnknownModelError
from trimtab.intake.models import model_limits
from trimtab.jsonio import to_bytes
from trimtab.server.caller import Caller
from trimtab.server.responses import HttpError
from trimtab.server.upstream import Upstream
from trimtab.wire import wire_of_client
from trimtab.wire.base import field, listed

# vLLM, Anthropic, OpenRouter, Groq and Mistral.
_WINDOW_KEYS = ("max_model_len", "max_input_tokens", "context_length", "context_window", "max_context_length")
# Ollama cuts a long prompt silently, so where it does not say, its smallest default is the safe guess.
_OLLAMA_LEAST = 4096
_OLLAMA_CLOUD = (":cloud", "-cloud")
# A server may be restarted with another window.
_KEEP_SECONDS = 300
# The first call waits for these questions.
_WAIT_SECONDS = 5
# Clients choose the models' names, so both their number and their length are bounded.
_MOST_KEPT, _LONGEST_NAME = 1024, 256
LOAD_SECONDS = 300
"""How long Ollama may take to load a model. Callers share the wait, so it goes on if one of them leaves."""


class Models:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._windows: OrderedDict[tuple[str | None, str], tuple[float, asyncio.Task[int | None]]] = OrderedDict()

    async def window(self, caller: Caller, model: str) -> int | None:
        """None where the upstream does not say. Calls that arrive together share one question."""
        key = caller.tenant, model[:_LONGEST_NAME]
        if key not in self._windows or time.monotonic() > self._windows[key][0]:
            self._windows[key] = time.monotonic() + _KEEP_SECONDS, asyncio.create_task(self._ask(caller, model))
            if len(self._windows) > _MOST_KEPT:
                self._windows.popitem(last=False)
        try:
            return await asyncio.shield(self._windows[key][1])
        except HttpError:
            self._windows.pop(key, None)
            with suppress(UnknownModelError):
                model_limits(model)
                return None  # Only its list may be down, and the name tells the window.
            raise

    async def only_model(self, caller: Caller) -> str | None:
        served = await self._listed(caller)
        return str(field(served[0], "id")) if len(served) == 1 else None

    async def _ask(self, caller: Caller, model: str) -> int | None:
        served = await self._listed(caller)
        entry = next((one for one in served if field(one, "id") == model), served[0] if len(served) == 1 else None)
        if window := _size(entry, *_WINDOW_KEYS):
            return window
        if not self._upstream.is_whole_server:
            return None
        origin = URL(self._upstream.origin)
        if window := _size(field(await self._get(caller, origin / "props"), "default_generation_settings"), "n_ctx"):
            return window
        return await self._ask_ollama(caller, origin, model)

    async def _ask_ollama(self, caller: Caller, origin: URL, model: str) -> int | None:
        """Ollama tells a window only once the model is loaded, which the call in hand would cause anyway."""
        name = model.lower()
        for is_last_look in (False, True):
            loaded = field(await self._get(caller, origin / "api/ps"), "models")
            if not isinstance(loaded, list):
                return None
            if name.endswith(_OLLAMA_CLOUD):
                return await self._ask_ollama_cloud(caller, origin, model)
            entry = next((one for one in loaded if str(field(one, "name")).lower() in (name, f"{name}:latest")), None)
            if entry or is_last_look:
                break
            loading = to_bytes({"model": model})
            with suppress(TimeoutError):
                async with (
                    asyncio.timeout(LOAD_SECONDS),
                    self._upstream.send("POST", origin / "api/generate", caller.credentials, loading) as response,
                ):
                    await response.read()
        return _size(entry, "context_length") or _OLLAMA_LEAST

    async def _ask_ollama_cloud(self, caller: Caller, origin: URL, model: str) -> int | None:
        """A cloud model is never loaded here, and always runs with its whole window."""
        facts = field(await self._get(caller, origin / "api/show", to_bytes({"model": model})), "model_info")
        return _size(facts, f"{field(facts, 'general.architecture')}.context_length")

    async def _listed(self, caller: Caller) -> list[Any]:
        client = wire_of_client(caller.headers)
        url = self._upstream.url("/v1/models", client.models_query, client)
        return list(listed(await self._get(caller, url), "data"))

    async def _get(self, caller: Caller, url: URL, question: bytes = b"") -> Any:
        """The JSON at a URL, or None. A question is posted."""
        asking = self._upstream.send("POST" if question else "GET", url, caller.credentials, question)
        with suppress(TimeoutError, ValueError, RecursionError):
            async with asyncio.timeout(_WAIT_SECONDS), asking as response:
                if response.status == 503:
                    raise HttpError(503, "The upstream is not ready to say what its window is.")
                return json.loads(await response.read()) if response.status == 200 else None
        return None


def _size(holder: Any, *keys: str) -> int | None:
    return next((value for key in keys if type(value := field(holder, key)) is int and value > 0), None)
