"""The terms that an entry is found by, and those that a query looks for."""

import re
from unicodedata import normalize

from trimtab.text._stop_words import BETWEEN_WORDS, UNINDEXED, UNSOUGHT
from trimtab.text.identifiers import compounds
from trimtab.text.runs import RunReader
from trimtab.text.terms import CJK, beyond_ascii, stem, term_set, terms, without_signs

_CHARACTER = re.compile(f"[{CJK}]")
# A pattern that opens with a class is scanned for faster.
_CAPITALS = re.compile(r"[A-Z](?<!\w.)[A-Z]{1,4}\b", re.ASCII)
_BETWEEN_WORDS = re.compile(BETWEEN_WORDS)
_FOLDER = r"(?:[\w.@-]++[/\\])"
# After a root, or two or more before a file's name. Dates, web addresses and "React/Next.js" have neither.
_FOLDERS = re.compile(
    rf"(?<![\w./\\:@~-])(?:(?:[A-Z]:|[~.]*+)[/\\]{_FOLDER}+(?=[\w.])|{_FOLDER}{{2,}}(?=[\w.-]+\.[A-Za-z]))", re.ASCII
)
_UNSOUGHT = term_set(" ".join(UNSOUGHT))
_EDGE = 600  # Characters: about a paragraph.
_LONE_CHARACTER = 0.3  # Beside whole words, one CJK character is mostly what a cut left over.


def index_terms(text: str) -> list[str]:
    """What an entry can be found by, with repeats. Stored indexes depend on it, so a change needs a migration."""
    text = without_signs(normalize("NFKC", text))
    return _whole_terms(text) + _characters(text)


def unordered_index_terms(text: str) -> list[str]:
    """The same and each path's file name, for an index that seeks no phrases. It is faster where words come again."""
    text = without_signs(normalize("NFKC", text))
    return [*_RUNS.found_in(text), *_characters(text)]


def _whole_terms(text: str) -> list[str]:
    return terms(text) + _literals(text)


def _terms_of_run(run: str) -> tuple[str, ...]:
    run = run.strip("-./@")
    is_word = run.isascii() and run.replace("_", "").isalnum() and not run.isupper()
    if is_word:
        return (term,) if (term := stem(run.lower())) else ()
    return (*_whole_terms(run), *(compounds(run.rpartition("/")[2]) if "/" in run else ()))


_RUNS = RunReader(lambda byte: byte > 127 or chr(byte).isalnum() or chr(byte) in "_-./@+#", _terms_of_run)


def _characters(text: str) -> list[str]:
    return [] if text.isascii() else list(dict.fromkeys(_CHARACTER.findall(beyond_ascii(text))))


def gist(query: str) -> str:
    """A long message says what it wants at its start or its end."""
    return query if len(query) <= 2 * _EDGE else f"{query[:_EDGE]} {query[-_EDGE:]}"


def query_terms(query: str) -> dict[str, float]:
    """The terms to look for, with weights."""
    query = normalize("NFKC", gist(query))
    found = [term for term in terms(_BETWEEN_WORDS.sub(" ", query)) + _literals(query) if term not in _UNSOUGHT]
    characters = set(filter(_CHARACTER.fullmatch, found))
    return {term: _LONE_CHARACTER if term in characters and len(characters) < len(found) else 1.0 for term in found}


def query_terms_without_folders(query: str) -> dict[str, float]:
    """A path is looked for whole and by its last part. The words of its folders would find all that lies in them."""
    whole, (shortened, paths) = query_terms(query), _FOLDERS.subn("", gist(query))
    return query_terms(shortened) | {term: whole[term] for term in whole if "/" in term} if paths else whole


def subject(text: str) -> frozenset[str]:
    """The words that say what a sentence is about, without its figures."""
    return frozenset(term for term in query_terms(text) if term.isalpha() and len(term) > 1 and not term.isupper())


def is_bigram(term: str) -> bool:
    return len(term) == 2 and _CHARACTER.match(term) is not None


def _literals(text: str) -> list[str]:
    """Compounds, and stop words in capitals such as `NOT` and `IT`."""
    return compounds(text) + [word for word in _CAPITALS.findall(text) if word.lower() in UNINDEXED]
