"""What the store keeps of a request's fields besides its history.

A credential can be in a field of any name, or anywhere in a URL. So text is stored only from the fields that the model
reads or that a replay needs. Every other field keeps its shape, numbers and flags.
"""

import re
from typing import Any

NOT_STORED = "[not stored]"

_SETTINGS = frozenset(
    {"model", "tool_choice", "function_call", "stop", "stop_sequences", "prediction", "modalities", "audio", "include"}
    | {"reasoning", "reasoning_effort", "thinking", "verbosity", "truncation", "context_management", "cache_control"}
    | {"service_tier", "speed", "inference_geo", "prompt_cache_retention", "web_search_options"}
    | {"anthropic_version", "anthropic_beta", "betas"}
)
_TOOL_FIELDS = frozenset(
    {"name", "description", "function", "custom", "parameters", "input_schema", "output_schema", "input_examples"}
    | {"format", "cache_control", "allowed_callers", "execution", "server_label", "server_description"}
    | {"mcp_server_name", "allowed_tools", "require_approval", "allowed_domains", "blocked_domains", "filters"}
    | {"search_context_size", "vector_store_ids"}
)
_URL = re.compile(r"(?P<scheme>https?://)(?:[^/?#]*@)?(?P<host>[\w.:\[\]-]+)(?:[/?#]|$)")


def stored_field(name: str, value: Any) -> Any:
    """For a field that is not part of the prompt."""
    if name == "tools" and isinstance(value, list):
        return [_stored_tool(tool) for tool in value]
    return value if name in _SETTINGS else _shape(value, name)


def _stored_tool(tool: Any) -> Any:
    if not isinstance(tool, dict):
        return _shape(tool)
    # A hosted tool's `parameters` are its settings, not a schema.
    fields = _TOOL_FIELDS if "name" in tool or tool.get("type") == "tool_search" else _TOOL_FIELDS - {"parameters"}
    return {name: value if name in fields else stored_field(name, value) for name, value in tool.items()}


def _shape(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _shape(child, key) for key, child in value.items()}
    if isinstance(value, list):
        return [_shape(item) for item in value]
    if not isinstance(value, str) or not value or name == "type":
        return value
    url = _URL.match(value)
    return f"{url['scheme']}{url['host']}/{NOT_STORED}" if url else NOT_STORED
