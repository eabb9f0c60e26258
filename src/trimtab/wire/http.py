"""What a provider request says outside its body: its format, and whose conversation it is."""

import re

from trimtab.messages import Json

SESSION_HEADER, USER_HEADER = "x-trimtab-session", "x-trimtab-user"
_PATHS = re.compile(r"(?P<chat>.*/chat/completions)|(?P<responses>.*/responses)|(?P<anthropic>(?:.*/v1)?/messages)")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}


def wire_at(path: str) -> str | None:
    """The format of the requests that are posted to this path, if it is one that is fitted."""
    found = _PATHS.fullmatch(path.rstrip("/"))
    return found.lastgroup if found else None


def error_body(message: str, status: int, code: str | None = None) -> Json:
    """An error that both OpenAI's and Anthropic's clients can read."""
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "code": code, "param": None, "message": f"trimtab: {message}"}}
