"""Every example in the manual runs, unless its fence says `no-run`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FENCE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")] if FENCE.search(page.read_text("utf-8"))]
LINK = re.compile(r"\]\((?!https?:|#)([^)#\s]+)")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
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


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in LINK.findall(re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
