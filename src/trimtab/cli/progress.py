"""Showing on standard error how the adding of documents goes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from trimtab.cli.terminal import one_line
from trimtab.memory.knowledge import Progress

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def shown_progress() -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal, and a line now and then in a log. Each file that is skipped or erased gets a line."""
    from rich import console, progress

    errors, last = console.Console(stderr=True, soft_wrap=True), time.monotonic()
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    bar = progress.Progress(*columns, console=errors, transient=True)
    task = bar.add_task("Adding", total=None)

    def show(step: Progress) -> None:
        nonlocal last
        bar.update(task, completed=step.done, total=step.total)
        if step.cause:
            errors.out(one_line(f"{step.outcome.capitalize()} {step.path}: {step.cause}"), highlight=False)
        if not errors.is_terminal and time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            errors.out(f"{step.done:,} of {step.total:,} files")
            last = time.monotonic()

    with bar if errors.is_terminal else nullcontext():
        yield show
