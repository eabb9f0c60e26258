"""The endpoints with which a user reads and corrects what is remembered of them."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel
from starlette.responses import Response

from trimtab.context import Context
from trimtab.errors import InputError
from trimtab.memory.long_term import Memory
from trimtab.server.caller import Caller
from trimtab.server.responses import json_response


class Correction(BaseModel):
    text: str


class NewMemory(Correction):
    key: str | None = None


def memory_api(context: Context) -> APIRouter:
    api = APIRouter(prefix="/memory")

    async def memory_of(request: Request) -> Memory:
        caller = Caller.of(request.scope)
        if not caller.user:
            raise InputError("Memory belongs to a user. Name one with X-Trimtab-User.")
        return context.memory(caller.user, tenant=caller.tenant)

    own = Depends(memory_of)

    @api.get("")
    def read(history: bool = False, memory: Memory = own) -> Response:
        """The profile that opens each conversation, and all the records."""
        found = {"profile": memory.profile(), "records": memory.list(history)}
        return json_response({name: list(map(asdict, records)) for name, records in found.items()})

    @api.get("/search")
    def search(query: str, limit: Annotated[int, Query(ge=1, le=1000)] = 10, memory: Memory = own) -> Response:
        """Search the records and the earlier conversations."""
        return json_response({"results": list(map(asdict, memory.search(query, limit)))})

    @api.post("")
    def add(new: NewMemory, memory: Memory = own) -> Response:
        """Add a rule, or with a key a fact, to every conversation of this user."""
        return json_response(asdict(memory.add(new.text, key=new.key)))

    @api.put("/{id_or_key}")
    def correct(id_or_key: str, correction: Correction, memory: Memory = own) -> Response:
        """Put this text in the place of a record."""
        return json_response(asdict(memory.correct(id_or_key, correction.text)))

    @api.delete("/{id_or_key}")
    def forget(id_or_key: str, memory: Memory = own) -> Response:
        """Erase a record with its history and its copies."""
        return json_response({"erased": memory.forget(id_or_key)})

    return api
