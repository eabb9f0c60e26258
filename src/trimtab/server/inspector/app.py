"""The inspector's routes. It only reads; `server.access` decides who may."""

import json
import time
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from importlib.resources import files
from itertools import pairwise
from typing import Any

from trimtab import debug
from trimtab.blocks import ZONES
from trimtab.debug import Debugger, Version
from trimtab.debug.changes import GROUPS
from trimtab.debug.needle import Needle, normalized
from trimtab.debug.shown import PURPOSES
from trimtab.debug.spending import spending
from trimtab.debug.tracing import MAX_TEXT_CHARS
from trimtab.errors import InputError, TrimtabError, needs_extra
from trimtab.intake.counting import load_tokenizer
from trimtab.memory.long_term import Memory
from trimtab.messages import Json
from trimtab.text.terms import find_whole

with needs_extra("server"):
    from starlette.applications import Starlette
    from starlette.datastructures import QueryParams
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    from trimtab.server.responses import status_of

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
# Keeps the page quick on a large store.
_CONVERSATIONS_LISTED = 1000
_CHARTED = ("parent", "tokens", "window", "trigger", "reused_tokens", "cached_tokens", "reason", "status", "compacted")


def inspector(debugger: Debugger) -> Starlette:
    """An ASGI app. Serve it behind `trimtab.server.access.Access`."""
    # The vocabulary takes longer to load than any page should.
    load_tokenizer(None)

    def api(read: Callable[[Debugger, QueryParams], Any]) -> Route:
        def endpoint(request: Request) -> Response:
            try:
                status, body = 200, read(debugger, request.query_params)
            except TrimtabError as error:
                status, body = status_of(error), {"error": str(error)}
            return Response(
                json.dumps(body, default=_fields, separators=(",", ":")), status, _HEADERS, "application/json"
            )

        return Route(f"/api/{read.__name__.lstrip('_')}", endpoint)

    def static(name: str, content: bytes) -> Route:
        response = Response(content, headers=_HEADERS, media_type=_TYPES[name.rpartition(".")[2]])
        return Route("/" if name == "index.html" else f"/{name}", response, methods=["GET"])

    pages = [file for file in (files(__package__) / "static").iterdir() if file.name.rpartition(".")[2] in _TYPES]
    views = (_call, _request, _half, _note, _diff, _why, _original, _rules, _memory, _tools, _flow, _bill)
    readers = (_conversations, _calls, *views)
    return Starlette(routes=[*(static(page.name, page.read_bytes()) for page in pages), *map(api, readers)])


def _fields(value: Any) -> Json:
    assert is_dataclass(value), f"{type(value).__name__} is not JSON"
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _number(query: QueryParams, name: str) -> int | None:
    if (text := query.get(name)) and not (text.isdecimal() and len(text) < 13):
        raise InputError(f"{name} is a call's number, not {text[:20]!r}.")
    return int(text) if text else None


def _version(debugger: Debugger, query: QueryParams) -> Version:
    return debugger.call(_number(query, "call"), query.get("conversation") or None)


def _conversations(debugger: Debugger, query: QueryParams) -> Any:
    return debugger.conversations()[:_CONVERSATIONS_LISTED]


def _calls(debugger: Debugger, query: QueryParams) -> Json:
    """One list for each field, which is a fifth of the size of one object for each row."""
    calls = debugger.calls(query.get("conversation") or None)
    zones = {zone: [call.zones[zone] for call in calls] for zone in ZONES}
    return {name: [getattr(call, name) for call in calls] for name in _CHARTED} | {"zones": zones}


def _call(debugger: Debugger, query: QueryParams) -> Json:
    version = _version(debugger, query)
    return {
        "summary": version.summary,
        "blocks": version.blocks,
        "fates": {name: fate._asdict() for name, fate in version.fates().items()},
        "flags": debug.flags(version),
        "decisions": version.decisions,
        "warnings": version.manifest.warnings,
        "outcome": version.outcome,
        "summarizer_tokens": version.manifest.summarizer_tokens,
    }


def _request(debugger: Debugger, query: QueryParams) -> Json:
    """As text, since JavaScript would round large integers and reorder numeric keys."""
    version = _version(debugger, query)
    parts = {"request": version.request(), "policy": version.policy}
    return {name: json.dumps(value, ensure_ascii=False, indent=2) for name, value in parts.items()}


def _half(debugger: Debugger, query: QueryParams) -> list[str]:
    return [block.id for block in debug.halve(_version(debugger, query))]


def _diff(debugger: Debugger, query: QueryParams) -> Json:
    new = _version(debugger, query)
    old = _number(query, "old") or new.summary.parent
    if old is None:
        raise InputError(f"Call {new.number} is the first on its branch. Name a call to compare it with.")
    return _fields(debug.diff(Version(new.timeline, old), new)) | {"groups": GROUPS}


def _why(debugger: Debugger, query: QueryParams) -> Json:
    found = debug.why(_version(debugger, query), query.get("text", ""))
    return _fields(found) | {"seen": found.seen}


def _original(debugger: Debugger, query: QueryParams) -> list[Json]:
    """Each with the place of `text` in it, if it is there."""
    found = debug.originals(_version(debugger, query), query.get("handle", ""))
    texts, wanted = [_fields(each) for each in found], query.get("text", "")[:MAX_TEXT_CHARS]
    if len(found) == 1 and normalized(wanted):
        for find in (find_whole, str.find):
            text, start, end = Needle(wanted, find).locate(found[0].text)
            if end and text is found[0].text:
                return [texts[0] | {"mark": (start, end)}]
    return texts


def _rules(debugger: Debugger, query: QueryParams) -> Json:
    version = _version(debugger, query)
    pins = [block for block in version.blocks if block.kind in ("pin", "task")]
    return {"pins": pins, "rules": [rule._asdict() for rule in debug.rules(version)]}


def _note(debugger: Debugger, query: QueryParams) -> Json:
    version = _version(debugger, query)
    summaries = [
        {"call": manifest.call, "tokens": manifest.summarizer_tokens, "cached": manifest.summarizer_cached_tokens}
        for manifest in (version.timeline.manifests[number] for number in version.branch)
        if manifest.summarizer_tokens
    ]
    return {"purposes": PURPOSES, "summaries": summaries}


def _memory(debugger: Debugger, query: QueryParams) -> Json:
    """Only that of the conversation's owner, so that it goes to nobody who may not read the conversation."""
    version = _version(debugger, query)
    tenant, user, _ = version.timeline.row.owner
    memories = [Memory(debugger.log.database, tenant, owner, time.time) for owner in dict.fromkeys((user, ""))]
    remembered = [block for block in version.blocks if block.kind in ("memory", "fact", "recall", "lesson")]
    summaries = [
        {"first": segment.first, "last": segment.last, "text": " ".join(segment.lines), "topics": segment.topics}
        for segment in version.logged.memo.segments
    ]
    return {
        "user": user,
        "tenant": tenant,
        "profile": [block for block in remembered if block.fence == "profile"],
        "shown": [block for block in remembered if block.fence != "profile"],
        "summaries": summaries,
        "stored": [record for memory in memories for record in memory.list(history=True)],
    }


def _tools(debugger: Debugger, query: QueryParams) -> Json:
    """`since` has the call at which each tool was loaded, for those that the branch did not start with."""
    version = _version(debugger, query)
    read = {block.tool for block in version.blocks if block.kind == "tool"}
    since: dict[str, int] = {}
    for earlier, later in pairwise(version.branch):
        routed = version.timeline.manifests[earlier].routed
        since |= dict.fromkeys(filter(routed.hides, read) if routed.hides_any else (), later)
    declared = map(version.wire.tool_name, version.logged.envelope().value("tools") or ())
    loaded = [(name, call) for name, call in since.items() if not version.manifest.routed.hides(name)]
    return {"since": loaded, "unloaded": [name for name in declared if name not in read]}


def _bill(debugger: Debugger, query: QueryParams) -> Json:
    version = _version(debugger, query)
    outcomes = [
        each for each in debugger.log.outcomes(version.conversation, version.branch).values() if each.input_tokens
    ]
    reported = {
        "calls": len(outcomes),
        "tokens": sum(outcome.input_tokens or 0 for outcome in outcomes),
        "cached": sum(outcome.cached_tokens or 0 for outcome in outcomes),
    }
    observed = sum(version.timeline.manifests[number].observed for number in version.branch)
    return _fields(spending(version.timeline, version.branch)) | {"reported": reported, "observed": observed}


def _flow(debugger: Debugger, query: QueryParams) -> Json:
    graph = debug.flow(_version(debugger, query))
    return _fields(graph) | {"mermaid": graph.mermaid()}
