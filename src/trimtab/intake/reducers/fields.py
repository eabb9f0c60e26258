"""The fields of a JSON result that the user declared, chosen with JMESPath."""

from typing import Any

from trimtab.errors import ConfigError
from trimtab.intake.reducers.dense import write
from trimtab.intake.reducers.tree import MAX_DEPTH, Raw, TooDeepError, parse


def select_fields(text: str, expression: str) -> str | None:
    """The projection in dense form; None if the text is not JSON or the expression finds nothing in it."""
    import jmespath
    from jmespath import exceptions

    numbers = _Numbers()
    try:
        compiled = jmespath.compile(expression)
        if (tree := parse(text, numbers.read)) is None:
            return None
        selected = numbers.respell(compiled.search(tree))
        return write(selected) if _holds_a_value(selected) else None
    except (exceptions.JMESPathTypeError, TypeError, OverflowError, RecursionError, TooDeepError):
        return None  # This result has another shape than the expression expects, as an error object does.
    except exceptions.JMESPathError as error:
        raise ConfigError(f"{expression!r} is not a valid JMESPath expression: {error}") from error


class _Numbers:
    """JMESPath needs plain ints and floats, so spellings wait here, under the identity of each number."""

    def __init__(self) -> None:
        self._spellings: dict[int, tuple[float, str]] = {}

    def read(self, spelling: str) -> float:
        if spelling != "-0" and spelling.lstrip("-").isdigit():
            return int(spelling)
        number = float(spelling)
        self._spellings[id(number)] = number, spelling
        return number

    def respell(self, node: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise TooDeepError
        if isinstance(node, dict):
            return {key: self.respell(value, depth + 1) for key, value in node.items()}
        if isinstance(node, list):
            return [self.respell(item, depth + 1) for item in node]
        if type(node) in (int, float):
            known = self._spellings.get(id(node))
            return Raw(known[1] if known else node)
        return node


def _holds_a_value(node: Any) -> bool:
    """JMESPath answers null for each field that it cannot find."""
    if isinstance(node, dict | list):
        return any(map(_holds_a_value, node.values() if isinstance(node, dict) else node))
    return node is not None
