"""Replaying conversations through a policy, and measuring what the model would have seen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trimtab.evaluation.baselines import Manager, Strategy, load_strategy
    from trimtab.evaluation.cases import Case, read_cases
    from trimtab.evaluation.comparison import compare
    from trimtab.evaluation.logged import replay_store
    from trimtab.evaluation.pollution import pollute
    from trimtab.evaluation.replay_run import replay
    from trimtab.evaluation.stress_run import stress
    from trimtab.evaluation.suggestions import suggest

_HOMES = {
    "Case": "cases",
    "Manager": "baselines",
    "Strategy": "baselines",
    "compare": "comparison",
    "load_strategy": "baselines",
    "pollute": "pollution",
    "read_cases": "cases",
    "replay": "replay_run",
    "replay_store": "logged",
    "stress": "stress_run",
    "suggest": "suggestions",
}
__all__ = [
    "Case",
    "Manager",
    "Strategy",
    "compare",
    "load_strategy",
    "pollute",
    "read_cases",
    "replay",
    "replay_store",
    "stress",
    "suggest",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
