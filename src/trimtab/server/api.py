"""The server's own endpoints. Each sees only the conversations of the credential that it is called with."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Lifespan

from trimtab.engine.conversation import Conversation
from trimtab.engine.logged_call import LoggedCall
from trimtab.errors import InputError, NotFoundError, TrimtabError
from trimtab.server.caller import Caller, decoded_name
from trimtab.server.chat import Answer, Message, Turn
from trimtab.server.dialogue import Dialogue
from trimtab.server.gateway import Gateway
from trimtab.server.memory_api import memory_api
from trimtab.server.responses import HttpError, json_response, refusal
from trimtab.store.codec import to_stored
from trimtab.wire import WIRES, detect


class Pin(BaseModel):
    text: str


class Fit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request: dict[str, Any] = Field(description="A whole request body.")
    wire: str | None = Field(None, description=f"One of {', '.join(WIRES)}. Detected unless it is given.")
    session: str | None = None
    window: int | None = None
    documents: list[dict[str, Any]] | None = None


async def _caller(request: Request) -> Caller:
    return Caller.of(request.scope)


Calling = Annotated[Caller, Depends(_caller)]


def create_api(gateway: Gateway, lifespan: Lifespan[FastAPI]) -> FastAPI:
    api = FastAPI(
        title="Trimtab",
        version=version("trimtab"),
        description="Send the upstream's API key as you would to the upstream, and X-Trimtab-User to name a user.",
        lifespan=lifespan,
        redoc_url=None,
        # FastAPI's own would export session names and recall queries.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    context, off_loop = gateway.recovery.context, gateway.recovery.off_loop

    async def conversation_of(session_id: str, caller: Calling) -> Conversation:
        return context.conversation(decoded_name(session_id, "A session's id"), user=caller.user, tenant=caller.tenant)

    named = Depends(conversation_of)
    api.include_router(memory_api(context))

    @api.exception_handler(Exception)
    @api.exception_handler(TrimtabError)
    async def refuse(request: Request, error: Exception) -> Response:
        return refusal(error)

    @api.exception_handler(HTTPException)
    async def refuse_unread(request: Request, error: HTTPException) -> Response:
        return refusal(HttpError(error.status_code, f"{error.detail}. Bodies are JSON in UTF-8; see /docs."))

    @api.exception_handler(RequestValidationError)
    async def refuse_invalid(request: Request, error: RequestValidationError) -> Response:
        problems = (f"{'.'.join(map(str, one['loc']))[:80]}: {one['msg']}" for one in error.errors()[:5])
        return refusal(InputError("; ".join(problems)))

    @api.post("/chat/{session_id}", response_model=Answer)
    async def chat(message: Message, caller: Calling, conversation: Conversation = named) -> Response:
        """Add a message to the session, and get the model's reply."""
        return Turn(gateway, caller, conversation, message)

    @api.get("/chat/{session_id}")
    def inspect(conversation: Conversation = named) -> Response:
        """The whole history, the pins, and the latest request as it was sent."""
        if (row := context.log.conversation(conversation.id)) is None:
            raise NotFoundError("There is no such session.")
        found = {"id": row.id, "calls": row.calls, "pins": conversation.pins, "messages": [], "latest": None}
        if row.calls:
            call = LoggedCall(context.log, row, row.calls)
            found["messages"] = Dialogue.load(context, conversation).messages or call.history()
            manifest, outcome = call.manifest, call.outcome()
            found["latest"] = {
                "tokens": manifest.tokens,
                "window": manifest.window,
                "zones": manifest.zones,
                "reason": manifest.reason,
                "request": call.request(),
                "outcome": outcome and to_stored(outcome),
            }
        return json_response(found)

    @api.delete("/chat/{session_id}", status_code=204)
    def delete(conversation: Conversation = named) -> None:
        """Erase the session everywhere."""
        conversation.forget()

    @api.post("/chat/{session_id}/pins")
    def pin(pin: Pin, conversation: Conversation = named) -> dict[str, list[str]]:
        """Keep a text in every request, word for word."""
        conversation.pin(pin.text)
        return {"pins": conversation.pins}

    @api.delete("/chat/{session_id}/pins")
    def unpin(pin: Pin, conversation: Conversation = named) -> dict[str, list[str]]:
        conversation.unpin(pin.text)
        return {"pins": conversation.pins}

    @api.get("/chat/{session_id}/recall")
    def recall(query: str, limit: int = 8, conversation: Conversation = named) -> Response:
        """Search all that was said, in view or not, and the user's other sessions."""
        return json_response({"results": [asdict(found) for found in conversation.recall(query, limit)]})

    @api.get("/chat/{session_id}/expand")
    def expand(handle: str, offset: Annotated[int, Query(ge=0)] = 0, conversation: Conversation = named) -> Response:
        """A page of the exact original behind a handle."""
        return json_response(asdict(conversation.expand(handle, offset)))

    @api.post("/fit")
    async def fit(order: Fit, caller: Calling) -> Response:
        """Fit a request without sending it."""
        wire = order.wire or (await off_loop(detect, order.request)).name
        session = caller.session if order.session is None else order.session
        options = await gateway.options(caller, session, wire, order.request, order.window)
        options["documents"] = order.documents
        fitted = await context.afit_request(order.request, **options)
        return await off_loop(lambda: json_response({"request": fitted.request, "report": fitted.report.to_json()}))

    @api.get("/health")
    async def health() -> Response:
        """200 while the store answers, and otherwise 503. It needs no token."""
        try:
            await off_loop(context.log.conversation, "")
        except TrimtabError:
            return json_response({"status": "the store is failing"}, 503)
        return json_response({"status": "ok"})

    @api.get("/metrics")
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(gateway.monitor.text(), media_type=CONTENT_TYPE_LATEST)

    return api
