import uuid

import pytest

KEY = {"authorization": "Bearer shared"}
PER_REQUEST = "x-request-id traceparent x-amzn-trace-id x-b3-spanid x-correlation-id idempotency-key cf-ray baggage"
PER_REQUEST += " x-stainless-retry-count x-codex-turn-state x-forwarded-for x-acme-nonce user-agent postman-token"


@pytest.mark.parametrize("beside", [{}, KEY])
def test_a_key_in_a_header_of_any_name_keeps_callers_apart(serve, beside):
    http = serve().http
    for name in ("x-functions-key", "helicone-auth", "x-token", "apikey", "x-jwt", "x-acme-caller"):
        alice, bob = (beside | {name: uuid.uuid4().hex} for _ in range(2))
        http.post("/chat/s", json={"user_message": "Hi"}, headers=alice)
        assert [http.get("/chat/s", headers=who).status_code for who in (alice, bob, beside)] == [200, 404, 404]


@pytest.mark.parametrize("beside", [{}, KEY])
def test_tracing_headers_do_not_split_a_caller(serve, beside):
    http = serve().http
    http.post("/chat/s", json={"user_message": "Hi"}, headers=beside)
    for name in PER_REQUEST.split():
        assert http.get("/chat/s", headers=beside | {name: uuid.uuid4().hex}).status_code == 200, name
