"""The proxy files a user under a tenant that nobody types, so commands must not act as if there were nothing."""

import shlex

import pytest
from typer.testing import CliRunner

from trimtab import Context, InputError, NotFoundError
from trimtab.cli import app

MESSAGES = [{"role": "user", "content": "I live in York."}]


@pytest.fixture
def run(tmp_path):
    store = str(tmp_path / "store.db")
    with Context(2000, store=store) as ctx:
        ctx.fit(MESSAGES, session="trip 1", user="ana", tenant="9f2c")
        ctx.fit([{"role": "user", "content": "Hello."}], session="other")

    def run(*words):
        return CliRunner().invoke(app, [*words, "--store", store], catch_exceptions=False)

    run.store = store
    return run


@pytest.mark.parametrize("named", [["--user", "ana"], ["--session", "trip 1"], ["trip 1"]])
def test_forgetting_under_the_wrong_owner_fails_and_gives_the_options_that_work(run, named):
    with pytest.raises(NotFoundError) as caught:
        run("forget", *named)
    assert "trip 1" in run("show", "--conversations").stdout
    assert "Erased 1 " in run("forget", *shlex.split(str(caught.value).splitlines()[-1])).stdout
    assert "trip 1" not in run("show", "--conversations").stdout


def test_a_namesake_is_pointed_out_and_never_erased(run):
    with Context(2000, store=run.store) as ctx:
        ctx.fit(MESSAGES, session="a", user="ana")
    assert "--tenant 9f2c --user ana" in run("forget", "--user", "ana").stderr
    assert "--tenant 9f2c --user ana" in run("memory", "list", "--user", "ana").stderr
    listed = run("memory", "list", "--user", "ana", "--tenant", "9f2c")
    assert "York" in listed.stdout and not listed.stderr


def test_why_names_the_conversation_that_it_chose(run):
    assert "'other', the latest of 2" in run("why", "York").stderr
    assert not run("why", "York", "--session", "trip 1").stderr


def test_a_store_or_a_session_in_place_of_a_transcript_names_its_option(run):
    with pytest.raises(InputError, match="--store"):
        run("show", run.store)
    with pytest.raises(InputError, match="--session"):
        run("show", "other")
