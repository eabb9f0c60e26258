import gzip
import http.client
import json
import stat

import openai
import pytest
from typer.testing import CliRunner

from tests.server.serving import as_command
from tests.upstream import Upstream, history
from trimtab import ConfigError
from trimtab.cli import app
from trimtab.server.bodies import MAX_BODY_BYTES

TOKEN = "a-long-enough-access-token"
CHAT, BODY = "/v1/chat/completions", {"model": "m", "messages": history(0)}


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
        for target, status in [(f"{other.url}/x", 404), (f"//{host}/x", 404), ("/v1/%2e%2e/admin", 400)]:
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
