"""Every example in the manual runs, unless its fence says `no-run`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.upstream import Upstream

ROOT = Path(__file__).parent.parent
FENCE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")] if FENCE.search(page.read_text("utf-8"))]
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)")


@pytest.fixture
def provider(monkeypatch):
    with Upstream() as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
        yield upstream


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "__main__"}
    for language, code in FENCE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("$ trimtab"):
                done = subprocess.run(line[2:], shell=True, capture_output=True, text=True, check=False)
                assert done.returncode == line.endswith("# exits 1"), f"{line}\n{done.stdout}\n{done.stderr}"
                assert "Traceback" not in done.stderr
    if page.name.startswith("README"):
        told, later = provider.calls
        assert told.body["messages"][-1]["content"][:-1] in later.text, "the assistant does not remember"


def test_links_lead_to_files_and_headings():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", prose_of(page))):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md"])
def test_the_table_of_pages_is_whole(name):
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", prose_of(ROOT / name))
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))
