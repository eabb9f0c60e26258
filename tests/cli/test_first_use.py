"""What someone meets in their first minutes: help, the version, a missing extra, and looking up an id."""

import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from trimtab import Context, InputError, MissingExtraError
from trimtab.cli import app
from trimtab.debug import Debugger, why
from trimtab.errors import needs_extra


def commands(command, *path):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, *path, name)


@pytest.mark.parametrize("path", list(commands(get_command(app))), ids=" ".join)
def test_every_command_has_help(path):
    result = CliRunner().invoke(app, [*path, "-h"])
    assert result.exit_code == 0 and "Usage" in result.stdout


def test_the_version_is_printed():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"trimtab {version('trimtab')}\n"


EXTRAS = (
    "agents aiohttp fastapi langchain langchain_core langgraph mcp numpy psycopg pydantic_ai pypdf tokenizers uvicorn"
    " striprtf"
)
BASE_INSTALL = f"""
import sys

class Absent:
    def find_spec(self, name, *where):
        if name in {EXTRAS.split()}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
import trimtab.cli
"""
RUN = "trimtab.cli.main()"


@pytest.mark.parametrize(
    ("code", "arguments", "extra"),
    [
        (RUN, "serve --upstream http://127.0.0.1:9", "server"),
        (RUN, "ui", "server"),
        (RUN, "mcp", "mcp"),
        (RUN, "show --store postgresql://127.0.0.1:9/none", "postgres"),
        (RUN, "memory add --file a.rtf --store a.db", "office"),
        (RUN, "memory add --file a.pdf --store a.db", "pdf"),
        ("trimtab.Context(tokenizer='tokenizer.json')", "", "tokenizers"),
        ("trimtab.Context(embedder=list).knowledge().add_text('a', source='a')", "", "embeddings"),
        ("import trimtab.integrations.langchain", "", "langchain"),
        ("import trimtab.integrations.pydantic_ai", "", "pydantic-ai"),
        ("import trimtab.integrations.openai_agents", "", "openai-agents"),
    ],
)
def test_a_missing_extra_gives_an_install_command_that_never_fetches_our_name(tmp_path, code, arguments, extra):
    (tmp_path / "a.rtf").write_bytes(b"{\\rtf1 a}")
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4")
    (tmp_path / "tokenizer.json").write_text("{}")
    command = [sys.executable, "-c", BASE_INSTALL + code, *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=60)
    advice = shlex.split(done.stderr.splitlines()[-1].partition("run: ")[2])
    assert done.returncode == 1 and advice[:4] == [sys.executable, "-m", "pip", "install"], done.stderr
    assert f"trimtab[{extra}]" in done.stderr
    assert not any("trimtab" in word or "extra" in word for word in advice[4:])
    assert code != RUN or "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("extra", "wanted"),
    [("sample", ["left[binary]>=3", "right; (sys_platform != 'win32')"]), ("unlisted", [".[unlisted]"])],
)
def test_the_command_names_the_extras_own_packages_or_else_the_checkout(tmp_path, monkeypatch, extra, wanted):
    (folder := tmp_path / "trimtab-0.1.0.dist-info").mkdir()
    (folder / "METADATA").write_text(
        "Name: trimtab\nRequires-Dist: base\nRequires-Dist: other; extra == 'all'\n"
        "Requires-Dist: left[binary]>=3; extra == 'sample'\n"
        "Requires-Dist: right; (sys_platform != 'win32') and extra == 'sample'\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(MissingExtraError) as caught, needs_extra(extra):
        raise ModuleNotFoundError(name="left")
    assert shlex.split(str(caught.value).partition("pip install")[2]) == wanted


def test_an_id_is_not_taken_for_a_longer_one_that_starts_alike():
    ctx, messages = Context(2000, session="s"), [{"role": "user", "content": "List the orders."}]
    for number in range(4, 480):
        messages += [{"role": "assistant", "content": f"ORD-{number} left."}, {"role": "user", "content": "Next."}]
    conversation, call = ctx.fit(messages).conversation, Debugger(ctx).call()
    assert conversation.recall("ORD-4")[0].text == "ORD-4 left."
    assert why(call, "ORD-479").seen and why(call, "ORD-47").verdict == "archived"
    assert why(call, "79 left").verdict == "archived" and why(call, "RD-0").verdict == "never arrived"
    ctx.fit([*messages, {"role": "assistant", "content": "See a3f91c."}, {"role": "user", "content": "Next."}])
    assert why(Debugger(ctx).call(), "a3f9").seen and "a3f91c" in conversation.recall("a3f9")[0].text


def test_a_request_in_another_format_names_the_wire_to_pass():
    with pytest.raises(InputError, match='wire="responses"'):
        Context(2000).fit_request({"input": "Hello"})
