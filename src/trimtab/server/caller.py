"""Whose request this is, and which of its headers travel on."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.types import Scope

from trimtab.engine.arguments import checked_name
from trimtab.errors import InputError
from trimtab.wire.credentials import credential_headers, credential_parameters, tenant_of
from trimtab.wire.http import SESSION_HEADER, USER_HEADER

# Claude Code, Codex and OpenCode name their sessions unasked.
_AGENT_SESSIONS = (
    "x-claude-code-session-id",
    "thread-id",
    "session-id",
    "session_id",
    "conversation_id",
    "x-opencode-session",
    "x-session-id",
)
_SUBAGENT = "x-claude-code-agent-id"
_PARENTS = ("x-codex-parent-thread-id", "x-openai-subagent", "x-parent-session-id")
ONE_TENANT = "trimtab.one_tenant"
"""Set in the scope by a host whose callers are all one person."""
_ONE_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer"}
    | {"transfer-encoding", "upgrade", "content-length", "host", "expect", "accept-encoding"}
    # These belong to this server's own origin.
    | {"cookie", "set-cookie", "origin", "date", "alt-svc", "strict-transport-security"}
)


@dataclass(frozen=True, slots=True)
class Caller:
    headers: dict[str, str]
    forwarded: list[tuple[str, str]]
    tenant: str | None

    @classmethod
    def of(cls, scope: Scope) -> "Caller":
        pairs = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in scope["headers"]]
        forwarded = [pair for pair in end_to_end(pairs) if not pair[0].startswith("x-trimtab-")]
        query = parse_qsl(scope["query_string"].decode("latin-1"))
        credentials = credential_headers(forwarded) + credential_parameters(query)
        tenant = None if scope.get(ONE_TENANT) else tenant_of(value for _, value in credentials)
        return cls(dict(pairs), forwarded, tenant)

    @property
    def is_subagent(self) -> bool:
        """Whether another agent wrote its requests."""
        return any(name in self.headers for name in (_SUBAGENT, *_PARENTS))

    @property
    def user(self) -> str | None:
        return decoded_name(self.headers.get(USER_HEADER), "X-Trimtab-User")

    @property
    def session(self) -> str | None:
        session = self.headers.get(SESSION_HEADER)
        if session is None and (session := next(filter(None, map(self.headers.get, _AGENT_SESSIONS)), None)):
            session = ":".join(filter(None, (session, self.headers.get(_SUBAGENT))))
        return decoded_name(session, "The session header")

    @property
    def credentials(self) -> list[tuple[str, str]]:
        """The headers for a request that this server makes up on the caller's behalf."""
        kept = ("anthropic-version", "anthropic-beta", "openai-organization", "openai-project")
        return credential_headers(self.forwarded) + [(name, value) for name, value in self.forwarded if name in kept]


def decoded_name(name: str | None, what: str) -> str | None:
    """Refuses a name that was not UTF-8: bad bytes all decode alike, so different people would share it."""
    if name and "\N{REPLACEMENT CHARACTER}" in name:
        raise InputError(f"{what} must be in UTF-8.")
    return checked_name(name, what) or None


def end_to_end(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The headers that a proxy passes on. Names must be in lower case."""
    pairs = list(pairs)
    listed = {token.strip().lower() for name, value in pairs if name == "connection" for token in value.split(",")}
    return [(name, value) for name, value in pairs if name not in _ONE_HOP and name not in listed]
