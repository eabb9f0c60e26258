"""Asking the upstream which models it serves, and with what windows."""

import asyncio
import json
import time
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from yarl import URL

from trimtab.server.caller import Caller
from trimtab.server.responses import HttpError, to_bytes
from trimtab.server.upstream import Upstream
from trimtab.wire import wire_of_client
from trimtab.wire.base import field, listed

# vLLM, Anthropic, OpenRouter, Groq and Mistral.
_WINDOW_KEYS = ("max_model_len", "max_input_tokens", "context_length", "context_window", "max_context_length")
# Ollama cuts a long prompt silently, so where it does not say, its smallest default is the safe guess.
_OLLAMA_LEAST = 4096
_KEEP_SECONDS, _WAIT_SECONDS, _MOST_KEPT = 300, 5, 1024
LOAD_SECONDS = 300
"""Callers share the question, so none that leaves ends it. This does."""


class Models:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._windows: OrderedDict[tuple[str | None, str], tuple[float, asyncio.Task[int | None]]] = OrderedDict()

    async def window(self, caller: Caller, model: str) -> int | None:
        """None where the upstream does not say. Calls that arrive together share one question."""
        key = caller.tenant, model[:256]
        if key not in self._windows or time.monotonic() > self._windows[key][0]:
            self._windows[key] = time.monotonic() + _KEEP_SECONDS, asyncio.create_task(self._ask(caller, model))
            if len(self._windows) > _MOST_KEPT:
                self._windows.popitem(last=False)
        try:
            return await asyncio.shield(self._windows[key][1])
        except HttpError:
            self._windows.pop(key, None)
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
        """It tells a model's window only once that is loaded, which the call in hand is about to cause anyway."""
        for is_last_look in (False, True):
            loaded = field(await self._get(caller, origin / "api/ps"), "models")
            if not isinstance(loaded, list):
                return None
            entry = next((one for one in loaded if field(one, "name") in (model, f"{model}:latest")), None)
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

    async def _listed(self, caller: Caller) -> list[Any]:
        client = wire_of_client(caller.headers)
        url = self._upstream.url("/v1/models", client.models_query, client)
        return list(listed(await self._get(caller, url), "data"))

    async def _get(self, caller: Caller, url: URL) -> Any:
        with suppress(TimeoutError, ValueError, RecursionError):
            async with asyncio.timeout(_WAIT_SECONDS), self._upstream.send("GET", url, caller.credentials) as response:
                if response.status == 503:
                    raise HttpError(503, "The upstream is not ready to say what its window is.")
                return json.loads(await response.read()) if response.status == 200 else None
        return None


def _size(holder: Any, *keys: str) -> int | None:
    return next((value for key in keys if type(value := field(holder, key)) is int and value > 0), None)
