"""The public face."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from itertools import islice
from types import EllipsisType
from typing import Any, Literal, Self, TypedDict, Unpack

from trimtab.engine.arguments import checked_name, checked_size, read_documents
from trimtab.engine.call import CallSpec
from trimtab.engine.config import Config, Hook
from trimtab.engine.conversation import Conversation, Fitted
from trimtab.engine.fitter import MAX_MESSAGES, Fitter
from trimtab.engine.hidden_steps import ClientHistory
from trimtab.engine.receiving import Receiver
from trimtab.engine.reference import Reference
from trimtab.engine.remembering import index_old_conversations
from trimtab.engine.resume import session_id
from trimtab.engine.workers import Workers
from trimtab.errors import ConfigError, InputError, NotFoundError
from trimtab.intake.counting import TokenizerSource, load_tokenizer, message_tokens, value_tokens
from trimtab.intake.models import model_limits
from trimtab.jsonio import plain
from trimtab.llm.embeddings import Embedder, EmbedderSource
from trimtab.llm.summarizer import Summarizer, SummarizerSource
from trimtab.memory.knowledge import Knowledge
from trimtab.memory.long_term import Memory
from trimtab.messages import Request
from trimtab.policy import Policy, PolicySource
from trimtab.routing.skills import Router
from trimtab.store.database import Database, StoreLocation
from trimtab.store.erasure import erase_idle, erase_user
from trimtab.store.eviction import drop_least_recent
from trimtab.store.log import Log, Owner
from trimtab.text.redaction import Redact, through_escapes
from trimtab.wire import detect, wire_named

_LONGEST_SWEEP_INTERVAL = 3600


class CallOptions(TypedDict, total=False):
    """What `fit` and its kin take besides the request itself."""

    documents: Iterable[Any] | None
    """Retrieved chunks: `Document`s, or dicts with an `id` and a `text`."""
    session: str | None
    user: str | None
    tenant: str | None
    window: int | None
    output_reserve: int | None
    wire: str
    """The request's format: "chat" (the default), "anthropic" or "responses"."""
    observe: bool
    """Log the call as one whose original request was sent instead."""
    served: int
    """For the ways in that answer Trimtab's tools: the call's number, from 1, among those made for one reply."""
    delegated: bool
    """For the ways in that can tell: another agent wrote the request, so nothing in it is remembered as the user's."""
    preview: bool
    """Only show what would be sent: nothing is logged, and no model is called."""


class Context:
    """Fits requests into a model's window. One Context serves any number of conversations and threads."""

    def __init__(
        self,
        window: int | None = None,
        *,
        model: str | None = None,
        output_reserve: int | None = None,
        watermark: float = 0.7,
        store: StoreLocation = None,
        tokenizer: TokenizerSource = None,
        summarizer: SummarizerSource | Literal["same"] | None = None,
        policy: PolicySource = None,
        session: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        embedder: EmbedderSource | None = None,
        router: Router | None = None,
        retention: float | timedelta | None = None,
        redact: Redact | None = None,
        before_compaction: Hook | None = None,
        after_compaction: Hook | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        window, output_reserve = checked_size(window, "window", 1), checked_size(output_reserve, "output_reserve", 0)
        if not isinstance(watermark, int | float) or not 0 < watermark <= 1:
            raise ConfigError(f"watermark is a share of the window, above 0 and up to 1, not {watermark!r}.")
        if window and output_reserve is not None and output_reserve >= window:
            raise ConfigError(
                f"output_reserve ({output_reserve:,}) leaves no room for input in a window of {window:,}."
            )
        self._retention = retention.total_seconds() if isinstance(retention, timedelta) else retention
        if self._retention is not None and not (isinstance(self._retention, int | float) and self._retention > 0):
            raise ConfigError(f"retention is a number of seconds above 0 or a timedelta, not {retention!r}.")
        self._owner = Owner(
            checked_name(tenant, "tenant"), checked_name(user, "user"), checked_name(session, "session")
        )
        self.policy, count = Policy.load(policy), load_tokenizer(tokenizer)
        same_model, settings = summarizer == "same", self.policy.summaries
        summarising = None if summarizer is None or summarizer == "same" else Summarizer(summarizer, count)
        if same_model and (settings.extract_facts or settings.reduce_tool_output):
            raise ConfigError(
                'extract_facts and reduce_tool_output make a call wait, which summarizer="same" never does. '
                "Give an Endpoint or a function for them."
            )
        self._lacks_client = same_model
        embedding = None if embedder is None else Embedder(embedder)
        if model and not window:
            model_limits(model)
        self.log = Log(Database(store, drop_least_recent))
        """For the tools that read the log."""
        self._config = Config(
            log=self.log,
            policy=self.policy,
            count=count,
            own_tokenizer=tokenizer is not None,
            window=window,
            model=model,
            output_reserve=output_reserve,
            watermark=watermark,
            clock=clock,
            summarizer=summarising,
            same_model=same_model,
            embedder=embedding,
            router=router,
            redact=through_escapes(redact) if redact else None,
            before_compaction=before_compaction,
            after_compaction=after_compaction,
        )
        index_old_conversations(self._config)
        self._fitter = Fitter(self._config)
        self._workers = Workers("trimtab")
        self._next_sweep = float("-inf")

    def fit(
        self,
        messages: Iterable[Any],
        tools: Iterable[Any] | None = None,
        *,
        max_tokens: int | None = None,
        model: str | None = None,
        **options: Unpack[CallOptions],
    ) -> Fitted:
        """The whole history in, the request to send out. The arguments are never changed."""
        return self.fit_request(_body(messages, tools, max_tokens, model, options), **options)

    async def afit(
        self,
        messages: Iterable[Any],
        tools: Iterable[Any] | None = None,
        *,
        max_tokens: int | None = None,
        model: str | None = None,
        **options: Unpack[CallOptions],
    ) -> Fitted:
        return await self.afit_request(_body(messages, tools, max_tokens, model, options), **options)

    def fit_request(self, body: Mapping[str, Any], **options: Unpack[CallOptions]) -> Fitted:
        """Fit a whole request body. Fields that Trimtab does not know pass untouched."""
        return self._fit(body, options, None)

    async def afit_request(self, body: Mapping[str, Any], **options: Unpack[CallOptions]) -> Fitted:
        self.log.database.require_usable()
        return await self._workers.run(self._fit, body, options, asyncio.get_running_loop())

    def _fit(self, body: Mapping[str, Any], options: CallOptions, loop: asyncio.AbstractEventLoop | None) -> Fitted:
        if unknown := options.keys() - CallOptions.__optional_keys__:
            raise TypeError(f"fit got an unexpected keyword argument {min(unknown)!r}")
        if self._lacks_client:
            raise ConfigError(
                'summarizer="same" needs a client to ask, and `fit` has none. Use this Context through trimtab.wrap, '
                "the server or a framework's adapter, or give an Endpoint or a function."
            )
        if not isinstance(body, Mapping):
            raise InputError(f"A request body is a JSON object, not {type(body).__name__}.")
        wire = wire_named(options.get("wire", "chat"))
        if wire.history_key not in body and (likely := detect(body)).history_key in body:
            raise InputError(f'The request has no "{wire.history_key}". For its format, pass wire="{likely.name}".')
        request = wire.parse(body)
        owner = self._owned(options.get("tenant"), options.get("user"), options.get("session"))
        model = request.model or self._config.model
        window = checked_size(options.get("window"), "window", 1)
        reserve = checked_size(options.get("output_reserve"), "output_reserve", 0)
        limits = self._config.limits(window, model, reserve, needed=not request.remote)
        documents = read_documents(options.get("documents"), self._config.redact)
        if self._retention and self._config.clock() >= self._next_sweep:
            self.cleanup()
        observed, preview = options.get("observe", False), options.get("preview", False)
        spec = CallSpec(
            limits,
            model,
            request.max_tokens,
            documents,
            preview=preview,
            observed=observed,
            served=options.get("served", 0),
            delegated=options.get("delegated", False),
            loop=loop,
        )
        return Fitted(self._fitter, wire, self._fitter.fit(request, wire, owner, spec))

    def attach_client(self) -> None:
        """For the ways in that call the model themselves: they promise to start each `Fitted.summary_job`."""
        self._lacks_client = False

    @property
    def summarises_with_same_model(self) -> bool:
        return self._config.same_model

    def has_room_for(self, body: Mapping[str, Any], *, wire: str = "chat", window: int | None = None) -> bool:
        """Whether a request body is within the input limit as it is. It is counted without the store."""
        reader, count = wire_named(wire), self._config.count
        request = reader.parse(body)
        size = sum(message_tokens(reader.read(raw), count) for raw in plain(request.lead + request.history))
        tools = reader.tools_read(plain(request.tools or []), ())
        size += sum(value_tokens(part, count) for part in (*reader.prompt_texts(body), tools))
        return size <= self._config.limits(window, request.model).input_limit

    def client_history(self, request: Request, options: CallOptions) -> ClientHistory:
        """For the ways in that answer Trimtab's tools, and keep those steps from their client."""
        owner = self._owned(options.get("tenant"), options.get("user"), options.get("session"))
        receiver = Receiver(wire_named(options.get("wire", "chat")), self._config.redact)
        return ClientHistory(self.log.database, owner, receiver, request)

    def conversation(
        self, session: str | None = None, *, user: str | None = None, tenant: str | None = None
    ) -> Conversation:
        owner = self._owned(tenant, user, session)
        if not owner.session:
            raise InputError("Name the session. A conversation without one is reached through `fitted.conversation`.")
        return Conversation(Reference(self._fitter, session_id(owner), owner))

    def conversation_by_id(self, id: str) -> Conversation:
        """Any conversation in the store, whoever owns it: for an operator's tools, not for callers."""
        if (row := self.log.conversation(id)) is None:
            raise NotFoundError(f"No conversation has the id {id!r}.")
        return Conversation(Reference(self._fitter, row.id, row.owner))

    def memory(self, user: str | EllipsisType | None = ..., *, tenant: str | None = None) -> Memory:
        """A user's long-term memory. With the argument left out and no default user, the tenant's shared rules."""
        owner = self._owned(tenant, None if user is ... else user, None)
        if user is None and not owner.user:
            raise InputError(
                "The user is None, and a visitor has no memory. For the rules that everyone sees, call memory()."
            )
        return self._config.memory(owner.tenant, owner.user)

    def knowledge(self, *, tenant: str | None = None) -> Knowledge:
        return self._config.knowledge(self._owned(tenant, None, None).tenant)

    def forget(self, session: str | None = None, *, user: str | None = None, tenant: str | None = None) -> int:
        """Erase one session, or with only `user`, all that is stored of that user. Returns the conversations erased."""
        if session is not None:
            self.conversation(session, user=user, tenant=tenant).forget()
            return 1
        if user is None:
            raise InputError("Name the session or the user to forget.")
        owner = self._owned(tenant, user, None)
        erased = erase_user(self.log.database, owner.tenant, owner.user)
        self._fitter.branches.release_idle(0)
        if self._config.past_vectors:
            self._config.past_vectors.release()
        return erased

    def cleanup(self) -> int:
        """Let idle conversations leave memory, and erase those idle past `retention`. Returns how many were erased."""
        self._fitter.branches.release_idle()
        if not self._retention:
            return 0
        now = self._config.clock()
        self._next_sweep = now + min(self._retention / 10, _LONGEST_SWEEP_INTERVAL)
        return erase_idle(self.log.database, now - self._retention)

    @property
    def window(self) -> int | None:
        """The window that was given, if one was."""
        return self._config.window

    @property
    def conversations_in_memory(self) -> int:
        return len(self._fitter.branches)

    def close(self) -> None:
        self._workers.shutdown()
        if self._config.vectors:
            self._config.vectors.close()
        self._fitter.branches.release_idle(0)
        self.log.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _owned(self, tenant: str | None, user: str | None, session: str | None) -> Owner:
        given = map(checked_name, (tenant, user, session), Owner._fields)
        return Owner(*(name or default for name, default in zip(given, self._owner, strict=True)))


def _body(
    messages: Iterable[Any],
    tools: Iterable[Any] | None,
    max_tokens: int | None,
    model: str | None,
    options: CallOptions,
) -> dict[str, Any]:
    wire = wire_named(options.get("wire", "chat"))
    fields = {
        "model": model,
        wire.history_key: _listed(messages),
        "tools": _listed(tools),
        wire.max_tokens_keys[-1]: max_tokens,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _listed(values: Any) -> Any:
    if isinstance(values, list | str | bytes | Mapping) or not isinstance(values, Iterable):
        return values
    # An endless iterator must not use up the memory.
    if len(listed := list(islice(values, MAX_MESSAGES + 1))) > MAX_MESSAGES:
        raise InputError(f"A request takes up to {MAX_MESSAGES:,} messages or tools.")
    return listed
