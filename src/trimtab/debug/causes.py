"""What a call's logged decisions say about a text that left the view."""

from collections import defaultdict

from trimtab.debug.shown import Decided, decisions_in
from trimtab.debug.timeline import Delta


class Causes:
    """Each answer is an action and its reason."""

    def __init__(self, delta: Delta) -> None:
        self._manifest = delta.manifest
        self._staying = {entry.seq for entry in delta.manifest.entries}
        self._about: dict[int | None, list[Decided]] = defaultdict(list)
        for found in decisions_in(delta.number, delta.manifest):
            for seq in found.seqs:
                self._about[seq].append(found)
            # A fold is logged under the failed result, and takes the call before it along.
            if found.action == "folded":
                self._about[None].append(found)

    def decided(self, seq: int, part: int, kind: str) -> Decided | None:
        """The more specific of several decisions wins."""
        own = [found for found in self._about[seq] if found.part in (None, part)]
        if not own and kind in ("call", "assistant", "other"):
            own = self._about[None][:1]
        return max(reversed(own), key=lambda d: (d.action != "densified", d.action != "archived"), default=None)

    def of_message(self, seq: int, part: int, kind: str) -> tuple[str, str]:
        """`kind` is that of a `Shown`, so `other` for reasoning."""
        rewrite, stays = self._manifest.reason, seq in self._staying
        if kind == "other" and stays:
            return "removed", "an edit before this reasoning invalidated its signature"
        if best := self.decided(seq, part, kind):
            return best.action, f"{best.reason} ({rewrite})" if best.action == "archived" and rewrite else best.reason
        return "reduced" if stays else "archived", rewrite or "no reason was logged"

    def of_addition(self, kind: str, key: str, text: str) -> tuple[str, str]:
        for decision in reversed(self._manifest.decisions):
            if key and decision.text == key and decision.action == "shrunk":
                return "superseded" if "replaced" in decision.reason else "reduced", decision.reason
            if (decision.action, decision.text) in (("rule left", text), ("archived", key or None)):
                return "archived", decision.reason
        rewrite = self._manifest.reason or "it was replaced"
        if kind in ("pin", "task"):
            return "removed", rewrite
        return "archived", f"it was not chosen again when the view was rebuilt ({rewrite})"
