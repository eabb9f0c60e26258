import gzip
import http.client
import json
import stat
import threading

import openai
import pytest
from typer.testing import CliRunner

from tests.server.serving import as_command
from tests.upstream import PATIENCE, Upstream, history
from trimtab import ConfigError
from trimtab.cli import app
from trimtab.server import models
from trimtab.server.bodies import MAX_BODY_BYTES

TOKEN = "a-long-enough-access-token"
CHAT, BODY = "/v1/chat/completions", {"model": "m", "messages": history(0)}
CLIMBING = ("/v1/%2e%2e/admin", "/v1/%252e%252e/admin", "/v1/..;/admin", "/v1/..%5Cadmin", "/v1/..")


def test_other_sites_and_names_are_refused(serve, upstream):
    server = serve()
    for headers, status in [
        ({"host": "rebound.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"origin": "https://site.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"}, 403),
        ({"origin": server.url}, 200),
        ({"host": "localhost:9"}, 200),
        ({"host": "[::1]:9"}, 200),
    ]:
        assert server.http.post(CHAT, json=BODY, headers=headers).status_code == status, headers
    assert len(upstream.calls) == 3


def test_the_token_is_needed_and_never_travels_on(serve, upstream):
    server = serve(token=TOKEN, upstream_key="server-key")
    assert server.http.post(CHAT, json=BODY, headers={"x-trimtab-token": "wrong"}).status_code == 401
    assert server.http.get("/metrics").status_code == 401
    assert server.http.get("/health").status_code == 200
    server.http.post(CHAT, json=BODY, headers={"x-trimtab-token": TOKEN, "authorization": "Bearer own", "host": "a.b"})
    openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN).chat.completions.create(**BODY)
    assert [call.headers["authorization"] for call in upstream.calls] == ["Bearer own", "Bearer server-key"]
    assert TOKEN not in repr(upstream.calls)


def test_the_token_stays_behind_wherever_else_it_is_put(serve, upstream):
    server = serve(token=TOKEN)
    headers = {"x-trimtab-token": TOKEN, "api-key": TOKEN}
    assert server.http.post(f"{CHAT}?a=%7e&token={TOKEN}&b", json=BODY, headers=headers).status_code == 200
    server.http.get(f"/v1/models?token={TOKEN}", headers=headers)
    assert [call.path for call in upstream.calls + upstream.gets] == [f"{CHAT}?a=%7e&b", "/v1/models"]
    assert TOKEN not in repr(upstream.calls + upstream.gets)


def test_no_body_is_read_without_the_token(serve):
    server, packed = serve(token=TOKEN), gzip.compress(b"{}")
    for method, content in (("POST", packed), ("GET", packed), ("GET", iter([packed]))):
        response = server.http.request(method, "/health", content=content, headers={"content-encoding": "gzip"})
        assert response.status_code == 401


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("headers", "x-auth-token"),
        ("headers", "x-amz-security-token"),
        ("headers", "x-client-secret"),
        ("headers", "x-portkey-virtual-key"),
        ("headers", "token"),
        ("params", "access_token"),
    ],
)
def test_a_gateways_own_kind_of_credential_keeps_callers_apart(serve, place, name):
    server = serve()
    server.http.post("/chat/s", json={"user_message": "Hi"}, **{place: {name: "one"}})
    assert server.http.get("/chat/s", **{place: {name: "one"}}).status_code == 200
    assert server.http.get("/chat/s", **{place: {name: "two"}}).status_code == 404
    assert server.http.get("/chat/s").status_code == 404


def test_headers_that_change_with_each_call_do_not_part_a_caller_from_its_data(serve):
    server = serve()
    server.http.post("/chat/s", json={"user_message": "Hi"}, headers={"idempotency-key": "1", "x-max-tokens": "9"})
    assert server.http.get("/chat/s?page_token=2").status_code == 200


def test_names_that_are_not_utf_8_are_refused_since_they_would_read_alike(serve, upstream):
    server, said = serve(), {"user_message": "Hi"}
    for header in ("x-trimtab-user", "x-trimtab-session"):
        for name in ("José".encode("latin-1"), "张三".encode("gbk")):
            response = server.http.post(CHAT, json=BODY, headers={header: name})
            assert response.status_code == 400 and "UTF-8" in response.text
    assert server.http.post("/chat/Jos%E9", json=said).status_code == 400
    assert server.http.get("/chat/Jos%E8").status_code == 400
    assert not upstream.calls
    assert server.http.post("/chat/José", json=said, headers={"x-trimtab-user": "张三".encode()}).status_code == 200


def test_credentials_in_a_body_are_sent_and_not_stored(serve, upstream, tmp_path):
    server = serve(settings={"store": tmp_path / "s.db"})
    search = {"type": "azure_search", "parameters": {"authentication": {"type": "api_key", "key": "canary"}}}
    fields = {
        "api_key": "canary",
        "aws_secret_access_key": "canary",
        "aws_session_token": "canary",
        "data_sources": [search],
        "mcp_servers": [{"name": "files", "authorization_token": "canary"}],
    }
    assert server.http.post(CHAT, json=BODY | fields).status_code == 200
    assert upstream.calls[0].body == BODY | fields
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"azure_search" in stored and b"canary" not in stored


def test_a_model_that_never_loads_does_not_hold_its_connection(serve, upstream, monkeypatch):
    monkeypatch.setattr(models, "LOAD_SECONDS", 0.1)
    upstream.pages["/api/ps"] = {"models": []}
    closed = upstream.stream_next(threading.Event())
    response = serve(window=None).http.post("/fit", json={"request": BODY})
    assert response.json()["report"]["window"] == 4096
    assert not upstream.calls or closed.wait(PATIENCE)


def test_a_browser_trades_the_token_for_a_cookie(serve):
    server = serve(token=TOKEN)
    response = server.http.get(f"/docs?token={TOKEN}&a=1", follow_redirects=True)
    assert (response.status_code, str(response.url)) == (200, f"{server.url}/docs?a=1")
    assert TOKEN not in response.history[0].headers["set-cookie"]
    assert server.http.get("/metrics", headers={"origin": "https://site.example"}).status_code == 403


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "needs an access token"),
        (["--token", "short"], "16 to 512"),
        (["--upstream", "localhost:11434"], "base URL"),
        (["--upstream", "http://me:secret@127.0.0.1/v1"], "credential"),
    ],
)
def test_an_unsafe_set_up_does_not_start(upstream, tmp_path, arguments, message):
    usual = ["serve", "--upstream", upstream.url, "--store", str(tmp_path / "s.db"), "--port", "0"]
    with pytest.raises(ConfigError, match=message):
        CliRunner().invoke(app, usual + arguments, catch_exceptions=False)


def test_only_the_configured_upstream_is_called(serve, upstream):
    server = serve()
    with Upstream() as other:
        upstream.answer_next({}, 307, {"location": other.url + CHAT})
        assert server.http.post(CHAT, json=BODY).status_code == 307
        host = other.url.removeprefix("http://")
        for target, status in [(f"{other.url}/x", 404), (f"//{host}/x", 404), *((path, 400) for path in CLIMBING)]:
            connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
            connection.request("GET", target, headers={"host": host})
            assert connection.getresponse().status == status
            connection.close()
        assert not other.calls and not other.gets
    assert all(get.path.startswith("/v1/") for get in upstream.gets)


def test_bodies_that_are_bad_or_past_a_limit_are_refused(serve, upstream):
    server, bomb = serve(), gzip.compress(b" " * (MAX_BODY_BYTES + 1), 1)
    for path in (CHAT, "/chat/s"):
        for content, headers, status in [
            (bomb, {"content-encoding": "gzip"}, 413),
            (b"not gzip", {"content-encoding": "gzip"}, 400),
            (b"{}", {"content-encoding": "br"}, 415),
            (b"[" * 100_000, {}, 400),
            (b'{"messages":[{"role":"user","content":"a","x":%b}]}' % (b"[" * 150 + b"]" * 150), {}, 400),
            (b"\xff{", {}, 400),
            (b"[]", {}, 400),
            (json.dumps(BODY), {"x-trimtab-session": ""}, 400),
        ]:
            assert server.http.post(path, content=content, headers=headers).status_code == status, content[:40]
    assert not upstream.calls


def test_the_command_keeps_a_private_store_without_credentials_and_exports_spans(upstream, tmp_path, capfd):
    key = "sk-canary-0123456789"
    with Upstream() as collector:
        collector.answer_next({})
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path)}
        with as_command("--upstream", upstream.url, "--window", "8k", env=env) as process:
            client = openai.OpenAI(base_url=f"{process.url}/v1", api_key=key, max_retries=0)
            client.chat.completions.create(**BODY, extra_query={"key": key})
            upstream.answer_next({"error": {"message": f"Incorrect API key {key}", "code": key}}, 401)
            with pytest.raises(openai.AuthenticationError):
                client.chat.completions.create(**BODY)
    (spans,) = collector.calls
    assert spans.path == "/v1/traces" and spans.raw.count(b"gen_ai.request.model") == 2
    assert b"gen_ai.usage.input_tokens" in spans.raw and b"parcel" not in spans.raw
    files = list(tmp_path.rglob("trimtab.db*"))
    assert files and all(stat.S_IMODE(file.stat().st_mode) == 0o600 for file in files)
    assert key.encode() not in b"".join([spans.raw, capfd.readouterr().err.encode(), *(f.read_bytes() for f in files)])
