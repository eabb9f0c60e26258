"""A context life-cycle engine for LLM agents."""

from trimtab.blocks import Block, Decision, Document
from trimtab.context import Context
from trimtab.engine.agent_tools import recall_tools
from trimtab.engine.conversation import Conversation, Fitted, Summary, Task
from trimtab.engine.lookup import Page, Recalled
from trimtab.engine.report import Report
from trimtab.engine.scoping import Scoped
from trimtab.errors import (
    AmbiguousConversationError,
    BudgetError,
    ConfigError,
    InputError,
    MissingExtraError,
    ModelError,
    NotFoundError,
    StoreError,
    TrimtabError,
    UnknownModelError,
)
from trimtab.integrations.wrap import wrap, wrapper_of
from trimtab.llm.endpoint import Endpoint
from trimtab.messages import Outcome
from trimtab.policy import Policy, Scope, Skill, ToolPolicy

__all__ = [
    "AmbiguousConversationError",
    "Block",
    "BudgetError",
    "ConfigError",
    "Context",
    "Conversation",
    "Decision",
    "Document",
    "Endpoint",
    "Fitted",
    "InputError",
    "MissingExtraError",
    "ModelError",
    "NotFoundError",
    "Outcome",
    "Page",
    "Policy",
    "Recalled",
    "Report",
    "Scope",
    "Scoped",
    "Skill",
    "StoreError",
    "Summary",
    "Task",
    "ToolPolicy",
    "TrimtabError",
    "UnknownModelError",
    "recall_tools",
    "wrap",
    "wrapper_of",
]

__version__ = "0.2.0"
