"""What is appended to the newest step: the task, memories, documents and recalled passages."""

from collections.abc import Callable

from trimtab.blocks import Block
from trimtab.window.draft import Draft
from trimtab.window.lifetimes import withdraw_task
from trimtab.window.offers.documents import admit_documents
from trimtab.window.offers.memories import add_memories
from trimtab.window.offers.recall import recall


def add(draft: Draft, room: Callable[[], int]) -> None:
    """`room` gives the tokens that are still free."""
    situation = draft.situation
    if not (situation.task or situation.documents or situation.arrivals):
        return
    if (host := draft.last_host()) is None:
        return
    if situation.task == "":
        withdraw_task(draft)
    elif situation.task and [block.text for block in draft.blocks("task")[-1:]] != [situation.task]:
        draft.attach(draft.insert("task", [Block("task", situation.task)]), host)
        draft.causes.append("the task was set")
    if situation.memories.found or situation.memories.news:
        add_memories(draft, host, room())
    if situation.documents:
        admit_documents(draft, host, room())
        draft.causes.append("documents were added")
    # Harnesses end a request with reminders of their own.
    is_newest = all(entry.message.role == "system" for entry in draft.entries[host + 1 :])
    if is_newest and draft.policy.auto_recall and any(entry.message.role != "system" for entry in situation.arrivals):
        recall(draft, room())
