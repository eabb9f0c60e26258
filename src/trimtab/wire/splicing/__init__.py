"""Several replies made into one, without the calls that Trimtab answered itself."""

from trimtab.wire.splicing.anthropic import AnthropicSplice
from trimtab.wire.splicing.base import Splice
from trimtab.wire.splicing.chat import ChatSplice
from trimtab.wire.splicing.responses import ResponsesSplice

SPLICES: dict[str, type[Splice]] = {"chat": ChatSplice, "anthropic": AnthropicSplice, "responses": ResponsesSplice}
