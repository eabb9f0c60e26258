"""Requests whose input the provider changes by itself, so that its count is not of what was sent."""

import re

from trimtab.messages import Json
from trimtab.wire.base import field, listed

_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|(?:local_)?shell|apply_patch|(?:bash|text_editor|memory|computer).*"
)
SERVER_TOOL_FIELDS = ("mcp_servers", "web_search_options", "search_parameters", "enable_search", "plugins")
_SEARCHING_MODEL = re.compile(r"search|sonar|:online")


def adds_input(request: Json) -> bool:
    """A server's own tools add what they fetched, and their usage is often summed over several passes."""
    kinds = (str(field(tool, "type") or "custom") for tool in listed(request, "tools"))
    return (
        not all(map(_CLIENT_TOOL.fullmatch, kinds))
        or any(request.get(key) not in (None, False, []) for key in SERVER_TOOL_FIELDS)
        or bool(_SEARCHING_MODEL.search(str(request.get("model"))))
    )


def clears_input(request: Json) -> bool:
    """An edit that keeps all, as Claude Code sends with every request, clears nothing."""
    managed = request.get("context_management")
    edits = field(managed, "edits")
    return any(field(edit, "keep") != "all" for edit in edits) if isinstance(edits, list) else bool(managed)
