"""The user's rules, each with its corrections, its referent and its reach. Features ask `archive.rules`."""

from trimtab.history.rules.book import Rules
from trimtab.history.rules.reach import LONGEST_SENTENCE, names_a_text, sets_up
from trimtab.history.rules.statements import Referent, Statement

__all__ = ["LONGEST_SENTENCE", "Referent", "Rules", "Statement", "names_a_text", "sets_up"]
