"""`trimtab demo`: the engine beside plain truncation."""

from dataclasses import asdict

from trimtab.cli.options import AsJson, PolicyName, Window, print_json

_DEFAULT_WINDOW = 8000
"""A fraction of the conversation's size, so that it is compacted several times."""


def demo(window: Window = None, policy: PolicyName = None, as_json: AsJson = False) -> None:
    """Replay a long agent conversation through Trimtab and through plain truncation, by default in a window of 8k."""
    from trimtab.demo.display import show
    from trimtab.demo.runs import compare

    comparison = compare(window or _DEFAULT_WINDOW, policy)
    if as_json:
        print_json(asdict(comparison))
    else:
        show(comparison)
