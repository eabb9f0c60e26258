"""What a provider request says outside its body: whose conversation it is."""

from trimtab.messages import Json

SESSION_HEADER, USER_HEADER = "x-trimtab-session", "x-trimtab-user"

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}


def error_body(message: str, status: int, code: str | None = None) -> Json:
    """An error that both OpenAI's and Anthropic's clients can read."""
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "code": code, "param": None, "message": f"trimtab: {message}"}}
