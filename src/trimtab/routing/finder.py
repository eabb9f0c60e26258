"""The tool with which a model loads others: what it says of itself, and its answer."""

import json

from trimtab.jsonio import compact
from trimtab.routing.catalogue import Catalogue
from trimtab.text.meaning import Meaning

FIND_TOOL = "trimtab_find_tools"
FIND_FIELDS = {"query": {"type": "string", "description": "What the tool should do, or tools' exact names."}}
_FOUND = 8  # Enough for the several tools of one job, since each search may forfeit the cache.
_FOUND_IF_DEFERRED = 4  # Another search then costs little, and all that is found stays in the history.
_NOTHING = "No tool matches. Try other words, in the language of the tools' descriptions."


def description(catalogue: Catalogue) -> str:
    return (
        "Load more tools: only a few are declared. Search before you conclude that something cannot be done. "
        f"The tools found can be called in your next step. Kinds: {catalogue.kinds}."
    )


def answer(catalogue: Catalogue, query: str, meaning: Meaning | None, deferred: bool) -> str:
    """Names alone, since the next request declares the tools."""
    most = _FOUND_IF_DEFERRED if deferred else _FOUND
    named = [word for word in dict.fromkeys(query.replace(",", " ").split()) if word in catalogue]
    found = list(dict.fromkeys(named + [hit.name for hit in catalogue.search(query, most, meaning)]))
    return compact({"found": found[: max(most, len(named))]}) if found else _NOTHING


def found_in(result: str) -> list[str]:
    """The names in an answer. The history thus says what is loaded, to any process that reads it."""
    try:
        return [name for name in json.JSONDecoder().raw_decode(result)[0]["found"] if isinstance(name, str)]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
