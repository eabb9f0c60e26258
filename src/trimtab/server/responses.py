"""The server's own answers: JSON, and refusals in the providers' shape."""

from starlette.responses import Response

from trimtab.errors import (
    AmbiguousConversationError,
    BudgetError,
    ConfigError,
    InputError,
    NotFoundError,
    TrimtabError,
)
from trimtab.jsonio import to_bytes
from trimtab.wire.http import error_body
from trimtab.wire.overflow import overflow_wording

_STATUSES = {NotFoundError: 404, AmbiguousConversationError: 409, InputError: 400, ConfigError: 400, BudgetError: 400}


class HttpError(TrimtabError):
    """A refusal with a status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_bytes(value), status, media_type="application/json")


def status_of(error: TrimtabError) -> int:
    if isinstance(error, HttpError):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def refusal(error: Exception) -> Response:
    if not isinstance(error, TrimtabError):
        error = HttpError(500, f"It failed with {type(error).__name__}. Its log has the cause.")
    status, message, code = status_of(error), str(error), None
    if isinstance(error, BudgetError):
        message, code = f"{overflow_wording(sum(error.parts.values()), error.limit)} {error}", "context_length_exceeded"
    return json_response(error_body(message, status, code), status)
