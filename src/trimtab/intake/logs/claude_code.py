"""Claude Code's session files: a tree of lines, in which each content block of a reply has a line of its own."""

from collections import defaultdict
from collections.abc import Iterator

from trimtab.intake.logs.recording import Recording, seconds
from trimtab.messages import Json
from trimtab.wire.content import blocks_of
from trimtab.wire.usage import read_usage

_MADE_BY_THE_CLIENT = "<synthetic>"
"""The model that is named on an error notice."""


def writes(line: Json) -> bool:
    return "parentUuid" in line and "uuid" in line


def read(lines: list[Json]) -> list[Json]:
    """Each sub-agent and each compaction starts a conversation. Of its branches, the latest is read."""
    tree = _Tree([line for line in lines if writes(line)])
    leaves = sorted(tree.leaves.values(), key=lambda line: not line.get("isSidechain"))
    return [body for leaf in leaves if (body := tree.conversation(leaf))["messages"]]


class _Tree:
    def __init__(self, lines: list[Json]) -> None:
        self.leaves: dict[str, Json] = {}
        """The newest line under each root."""
        self._lines: dict[str, Json] = {}
        self._parents: dict[str, str | None] = {}
        self._replies: dict[str, list[Json]] = defaultdict(list)
        self._results: dict[str, Json] = {}
        roots: dict[str, str] = {}
        latest: dict[object, str] = {}
        for line in lines:
            own, parent, agent = line["uuid"], line["parentUuid"], (line.get("isSidechain"), line.get("agentId"))
            if own in self._lines:
                continue
            # A parent that was never saved leaves a gap, which the line before it fills.
            parent = parent if parent is None or parent in self._lines else latest.get(agent)
            self._lines[own], self._parents[own], latest[agent] = line, parent, own
            roots[own] = roots[parent] if parent else own
            if line["type"] in ("user", "assistant"):
                self.leaves[roots[own]] = line
            if line["type"] == "assistant":
                self._replies[_reply_id(line)].append(line)
            elif line["type"] == "user":
                self._results |= {block["tool_use_id"]: line for block in _blocks(line) if "tool_use_id" in block}

    def conversation(self, leaf: Json) -> Json:
        recording, time = Recording(), None
        for line, is_kept in self._path(leaf):
            if line["type"] == "assistant" and line["message"].get("model") != _MADE_BY_THE_CLIENT:
                parts = self._replies[_reply_id(line)]
                if not is_kept:
                    _record_call(recording, parts[-1], time)
                recording.add("assistant", [block for part in parts for block in _blocks(part)])
            elif line["type"] == "user":
                recording.add("user", _blocks(line))
                time = seconds(line.get("timestamp")) or time
            elif line["type"] == "attachment":
                recording.add("user", [b for shown in line.get("rendered", ()) for b in blocks_of(shown["content"])])
        return recording.body()

    def _path(self, leaf: Json) -> Iterator[tuple[Json, bool]]:
        """A branch's lines, with one for each reply, and whether a compaction kept the line from before it."""
        chain = [leaf["uuid"]]
        while parent := self._parents[chain[-1]]:
            chain.append(parent)
        chain.reverse()
        preserved = self._lines[chain[0]].get("compactMetadata", {}).get("preservedMessages", {})
        kept = [own for own in preserved.get("uuids", ()) if own in self._lines]
        after = chain.index(preserved["anchorUuid"]) + 1 if preserved.get("anchorUuid") in chain else 1
        seen: set[str] = set()
        for own in (*chain[:after], *kept, *chain[after:]):
            line = self._lines[own]
            found = {_reply_id(line) if line["type"] == "assistant" else own: line}
            if line["type"] == "assistant":
                # The results of parallel calls hang from their own calls' lines, off the path.
                asked = (block.get("id") for part in self._replies[_reply_id(line)] for block in _blocks(part))
                found |= {self._results[at]["uuid"]: self._results[at] for at in asked if at in self._results}
            yield from ((each, own in kept) for key, each in found.items() if key not in seen)
            seen.update(found)


def _reply_id(line: Json) -> str:
    return str(line["message"].get("id") or line["uuid"])


def _blocks(line: Json) -> list[Json]:
    return blocks_of(line["message"]["content"])


def _record_call(recording: Recording, line: Json, time: float | None) -> None:
    message = line["message"]
    usage, counts = message.get("usage") or {}, read_usage(message)
    written = usage.get("cache_creation_input_tokens")
    for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
    # The file has no cache markers, but its usage shows what they asked for.
    if for_an_hour:
        recording.fields["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    elif written:
        recording.fields.setdefault("cache_control", {"type": "ephemeral"})
    recording.called(
        id=line.get("requestId"),
        time=time,
        model=message.get("model"),
        tokens=counts.input_tokens,
        cached=counts.cached_tokens,
        written=written,
        written_for_an_hour=for_an_hour,
    )
