"""Dataclasses for the values that every call makes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def value_class(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Frozen to the type checker alone, since one that is frozen at run time takes three times as long to make.

    What users are handed stays a frozen dataclass.
    """
    return dataclass(eq=eq, unsafe_hash=eq, kw_only=kw_only, slots=True)
