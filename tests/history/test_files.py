import json
import random

import pytest

from tests.history.calls import Calls
from tests.lifecycle.dialogue import Dialogue
from trimtab import Context

PATH = "app/settings.py"
OLD, NEW = "RETRY_LIMIT = 3", "RETRY_LIMIT = 7"
TEXT = f"import os\n{OLD}\nTIMEOUT = 30\n"
PATCH = f"*** Begin Patch\n*** Update File: {PATH}\n@@\n import os\n-{OLD}\n+{NEW}\n*** End Patch"
DIFF = f"--- a/{PATH}\n+++ b/{PATH}\n@@ -1,2 +1,2 @@\n import os\n-{OLD}\n+{NEW}\n"
SCRIPT = f"p = Path('{PATH}')\np.write_text(p.read_text().replace('3', '7'))"

VIEWS = {
    "read": ("read_file", {"path": PATH}, TEXT),
    "numbered": ("Read", {"file_path": f"/p/{PATH}"}, f"     1→import os\n     2→{OLD}\n     3→TIMEOUT = 30"),
    "range": ("shell", {"command": ["bash", "-lc", f"sed -n '2,3p' {PATH}"]}, f"{OLD}\nTIMEOUT = 30\n"),
    "after-cd": ("bash", {"command": "cd app && nl -ba settings.py | tail -2"}, f"     2\t{OLD}\n     3\tTIMEOUT = 30"),
    "script": ("exec", f'text(await tools.exec_command({{cmd: "cat {PATH}"}}));', {"exit_code": 0, "output": TEXT}),
    "hits": ("Grep", {"pattern": "T", "path": "/p/app"}, f"{PATH}:2:{OLD}\n{PATH}:3:TIMEOUT = 30"),
    "grouped-hits": ("grep", {"pattern": "T"}, f"Found 2\n/p/{PATH}:\n  Line 2: {OLD}\n  Line 3: TIMEOUT = 30"),
    "bare-hits": ("bash", {"command": f"grep T {PATH}"}, f"{OLD}\nTIMEOUT = 30"),
    "two-files": ("bash", {"command": f"cat README.md {PATH}"}, f"# Shop\n{TEXT}"),
}
EDITS = {
    "replace": ("Edit", {"file_path": f"/p/{PATH}", "old_string": OLD, "new_string": NEW}),
    "edits": ("edit", {"path": PATH, "edits": [{"oldText": OLD, "newText": NEW}]}),
    "editor": ("str_replace_editor", {"command": "str_replace", "path": PATH, "old_str": OLD, "new_str": NEW}),
    "free-patch": ("apply_patch", PATCH),
    "json-patch": ("apply_patch", {"patchText": PATCH}),
    "operation": ("apply_patch", {"type": "update_file", "path": PATH, "diff": f"@@\n-{OLD}\n+{NEW}\n"}),
    "listed-patch": ("shell", {"command": ["apply_patch", PATCH]}),
    "here-patch": ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}),
    "script-patch": ("exec", f"const patch = {json.dumps(PATCH)};\ntext(await tools.apply_patch(patch));"),
    "diff": ("bash", {"command": f"git apply <<'EOF'\n{DIFF}EOF"}),
    "blocks": ("apply_diff", {"path": PATH, "diff": f"<<<<<<< SEARCH\n{OLD}\n=======\n{NEW}\n>>>>>>> REPLACE"}),
}
REWRITES = [
    f"sed -i 's/LIMIT = [0-9]*/LIMIT = 7/' {PATH}",
    "cd app && sed -i '' '2d' settings.py",
    "find app -name '*.py' -exec sed -i 's/= 3$/= 7/' {} +",
    "for f in app/*.py; do perl -pi -e 's/3/7/' $f; done",
    f"cat > {PATH} <<'EOF'\n{NEW}\nEOF",
    f"echo '{NEW}' | tee {PATH}",
    f"python3 - <<'EOF'\n{SCRIPT}\nEOF",
    f"cat > fix.py <<'EOF'\n{SCRIPT}\nEOF\npython fix.py",
    f"cp defaults.py {PATH}",
    f"mv defaults.py {PATH}",
    f"git checkout -- {PATH}",
    f"ruff format {PATH}",
    "rm -r app",
]


@pytest.mark.parametrize("view", VIEWS)
def test_an_edit_in_any_form_outdates_its_line_in_every_view(view):
    for name, edit in EDITS.items():
        calls = Calls()
        shown = calls.call(*VIEWS[view])
        assert OLD in calls.current_text(shown)
        done = calls.call(*edit, "Done.")
        assert OLD not in calls.current_text(shown) + calls.current_text(done.asked_by), name
        (file,) = calls.archive.files.used_by[done]
        spans = "".join(span.source.text[span.start : span.end] for span in file.spans())
        assert file.changed and NEW in spans and OLD not in spans, name
        if view not in ("bare-hits", "two-files"):
            assert [(line.number, line.text) for line in file.lines()][-2:] == [(2, NEW), (3, "TIMEOUT = 30")], name


@pytest.mark.parametrize("command", REWRITES)
def test_a_shell_edit_outdates_every_view(command):
    for name, view in VIEWS.items():
        calls = Calls()
        shown = calls.call(*view)
        calls.shell(command)
        assert OLD not in calls.current_text(shown), name


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (EDITS["replace"], "<tool_use_error>String to replace not found in file.</tool_use_error>"),
        (EDITS["free-patch"], "The user rejected this call."),
        (("bash", {"command": f"rm {PATH} && make"}), "<tool_use_error>Another call failed first</tool_use_error>"),
        (("bash", {"command": f"git commit -m 'rm {PATH}; x > {PATH}'"}), "1 file changed"),
        (("bash", {"command": f"cat > notes.md <<EOF\nrm {PATH}\nEOF"}), ""),
        (("bash", {"command": "rm -f *.py $scratch && rm -r settings && mv notes.md app"}), ""),
        (("bash", {"command": f"ssh prod 'rm {PATH}'"}), ""),
        (("bash", {"command": f"echo 'DEBUG = 1' >> {PATH}"}), ""),
    ],
)
def test_what_does_not_change_a_line_leaves_it_current(call, result):
    calls = Calls()
    shown = calls.call(*VIEWS["read"])
    calls.call(*call, result)
    assert calls.current_text(shown) == TEXT


@pytest.mark.parametrize(
    ("first", "between", "second"),
    [
        (("run", {"host": "a", "command": "cat /x.conf"}), "", ("run", {"host": "b", "command": "cat /x.conf"})),
        (("exec", {"workdir": "/a", "cmd": "cat x.conf"}), "", ("exec", {"workdir": "/b", "cmd": "cat x.conf"})),
        (("read_file", {"path": "/repo/api/x.conf"}), "", ("read_file", {"path": "x.conf"})),
        (("mcp__prod__read_file", {"path": "/x.conf"}), "", ("read_file", {"path": "/x.conf"})),
        (("bash", {"command": "ssh a cat /x.conf"}), "", ("bash", {"command": "docker exec b cat /x.conf"})),
        (("bash", {"command": "cat x.conf"}), "cd ../web", ("bash", {"command": "cat x.conf"})),
        (("bash", {"command": "cat x.conf"}), "cd web && make", ("bash", {"command": "cat x.conf"})),
    ],
)
def test_files_of_one_name_in_two_places_are_two_files(first, between, second):
    dialogue = Dialogue(Context(128_000))
    dialogue.user("Read both.")
    dialogue.call(*first, "workers: 4\nconnections: 111\n")
    dialogue.call("bash", {"command": between or "pwd"}, "")
    dialogue.call(*second, "workers: 4\nconnections: 999\n")
    dialogue.answer()
    dialogue.user("How do they differ?")
    assert "111" in dialogue.text
    assert not dialogue.conversation.recall("111")[0].stale


def test_a_search_loses_only_the_hits_in_the_file_that_changed():
    calls = Calls()
    hits = calls.shell("grep -rn LIMIT app", f"{PATH}:2:{OLD}\napp/other.py:9:{OLD}\n")
    calls.call("write_file", {"path": PATH, "content": NEW})
    assert calls.current_text(hits).strip() == f"app/other.py:9:{OLD}"
    assert [file.name for file in calls.archive.files] == [PATH]


def test_a_file_keeps_its_text_when_it_is_moved():
    calls = Calls()
    calls.call(*VIEWS["read"])
    calls.shell("git mv app shop")
    assert calls.lines("shop/settings.py") == [(1, "import os"), (2, OLD), (3, "TIMEOUT = 30")]


def test_a_read_shows_a_change_made_by_someone_else():
    calls = Calls()
    first = calls.call(*VIEWS["read"])
    calls.shell(f"grep -n LIMIT {PATH}", f"2:{NEW}")
    assert calls.current_text(first) == "import os\nTIMEOUT = 30\n"


def test_an_outdated_hit_never_returns_after_a_compaction():
    dialogue = Dialogue(Context(4000))
    dialogue.user("Raise the retry limit.")
    dialogue.call(*VIEWS["hits"])
    dialogue.call("write_file", {"path": PATH, "content": NEW}, "Done.")
    dialogue.answer()
    dialogue.chat(40)
    dialogue.user(f"What is RETRY_LIMIT in {PATH} now?")
    assert dialogue.decided("archived")
    assert OLD not in dialogue.text


@pytest.mark.parametrize("seed", range(40))
def test_the_text_as_last_known_is_the_files_text(seed):
    chance, calls, serial = random.Random(seed), Calls(), iter(range(1000, 9999))

    def fresh(count):
        return [f"value_{next(serial)} = load()" for _ in range(count)]

    real, views = [line for named in fresh(12) for line in (named, chance.choice(["", "}", "    return None"]))], []
    for _ in range(25):
        start = chance.choice([at for at, line in enumerate(real) if line.startswith("value")])
        end = min(start + chance.randint(1, 4), len(real))
        old, new = real[start:end], fresh(chance.randint(1, 3)) + real[start:end][chance.randint(1, 4) :]
        listed = list(enumerate(real, 1))[start : end + 3]
        kind = chance.choice(["cat", "range", "numbered", "grep", "replace", "patch", "sed"])
        if kind == "cat":
            views.append(calls.shell("cat a.py", "".join(f"{line}\n" for line in real)))
        elif kind == "range":
            views.append(calls.shell(f"sed -n {start + 1},{end + 3}p a.py", "".join(f"{t}\n" for _, t in listed)))
        elif kind == "numbered":
            text = "\n".join(f"{number:6}\t{line}" for number, line in listed)
            views.append(calls.call("read", {"path": "a.py", "offset": start + 1}, text))
        elif kind == "grep":
            views.append(calls.shell("grep -rn value .", f"./a.py:{start + 1}:{real[start]}"))
        elif kind == "replace":
            calls.call("edit", {"path": "a.py", "old": "\n".join(old), "new": "\n".join(new)}, "Done.")
        elif kind == "patch":
            hunk = "".join(f"{sign}{line}\n" for sign, lines in (("-", old), ("+", new)) for line in lines)
            calls.call("apply_patch", f"*** Begin Patch\n*** Update File: a.py\n@@\n{hunk}*** End Patch", "Done.")
        else:
            new = fresh(2)
            calls.shell(f"sed -i '{start + 1},{end}c\\{new[0]}\\n{new[1]}' a.py")
        if kind in ("replace", "patch", "sed"):
            real[start:end] = new
        for line in (line for file in calls.archive.files for line in file.lines()):
            assert real[line.number - 1] == line.text if line.number else line.text in real or "value" not in line.text
        quoted = "\n".join(calls.current_text(view) for view in views).split("value_")[1:]
        assert all(f"value_{rest[:4]} = load()" in real for rest in quoted)


def test_a_call_made_again_replaces_the_lines_that_it_showed():
    calls = Calls()
    calls.shell("tail -1 app.log", "service is starting")
    calls.shell("tail -1 app.log", "service is ready")
    assert calls.lines("app.log") == [(None, "service is ready")]


def test_a_file_is_named_by_its_full_path_once_that_is_seen():
    calls = Calls()
    calls.call(*VIEWS["read"])
    calls.call(*EDITS["replace"], "Done.")
    calls.call(*VIEWS["numbered"])
    assert [file.name for file in calls.archive.files] == [f"/p/{PATH}"]


def test_a_notice_under_a_searchs_hits_is_no_line_of_the_last_file():
    calls = Calls()
    hits = calls.call("grep", {"pattern": "LIMIT"}, f"/p/{PATH}:\n  Line 2: {OLD}\n\n(Hits truncated. Ask for less.)")
    calls.call("read_file", {"path": f"/p/{PATH}"}, TEXT)
    assert calls.current_text(hits) == hits.text
