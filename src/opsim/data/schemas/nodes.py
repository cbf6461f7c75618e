"""A schema as a graph: subschemas that know their place, with references resolved on demand."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

from opsim.data.schemas.references import Reference, pointer

ROOT_URI = "https://opsim.invalid/schema"
IN_PLACE = ("allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas", "dependencies")
APPLIED = (
    *IN_PLACE,
    *("not", "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
    "propertyNames",
)
_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = {*_DEFINITIONS, "properties", "patternProperties", "dependentSchemas", "dependencies"}


class GenerationError(ValueError):
    """A schema is malformed, or no valid instance of it was found. `place` is a JSON Pointer."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(place, problem)
        self.place = place
        self.problem = problem

    def __str__(self) -> str:
        return f"at {self.place}: {self.problem}"


class Node:
    """One subschema. A `derived` one is our own rewriting, and may hold nodes as subschemas."""

    def __init__(
        self, raw: Any, place: str, base: str, graph: "Graph", *, derived: bool = False
    ) -> None:
        self.keywords: dict[str, Any] = raw if isinstance(raw, dict) else {}
        self.raw, self.place, self.base, self.graph, self.derived = raw, place, base, graph, derived
        self.anchors = [self.keywords.get(name) for name in ("$anchor", "$dynamicAnchor")]
        self._children: dict[tuple[str | int, ...], Node] = {}
        if raw is False:
            self.keywords = {"type": []}
        elif graph.ref_hides_siblings and "$ref" in self.keywords:
            self.keywords = {"$ref": raw["$ref"]}
        elif isinstance(identifier := self.keywords.get("$id"), str):
            self.base, anchor, _ = Reference.parse(identifier, base)
            self.anchors.append(anchor)

    def child(self, *steps: str | int) -> "Node":
        if steps not in self._children:
            raw = self.raw
            for step in steps:
                raw = raw[step]
            if not isinstance(raw, Node):
                place = self.place + ("" if self.derived else pointer(*steps))
                raw = Node(raw, place, self.base, self.graph, derived=self.derived)
            self._children[steps] = raw
        return self._children[steps]

    def children(self, *keywords: str) -> Iterator["Node"]:
        for keyword in keywords:
            value = self.keywords.get(keyword)
            if isinstance(value, list):
                yield from (self.child(keyword, index) for index in range(len(value)))
            elif keyword in _BY_NAME and isinstance(value, dict):
                names = [name for name, item in value.items() if not isinstance(item, list)]
                yield from (self.child(keyword, name) for name in names)
            elif value is not None:
                yield self.child(keyword)

    def derive(self, raw: Any) -> Self:
        return type(self)(raw, self.place, self.base, self.graph, derived=True)

    @cached_property
    def conjuncts(self) -> list["Node"]:
        """The subschemas that the same value must also fit: those of `$ref` and `allOf`."""
        target = [self._resolve(self.keywords["$ref"])] if "$ref" in self.keywords else []
        return [*target, *self.children("allOf")]

    @cached_property
    def dynamic_targets(self) -> list["Node"]:
        """Wherever a dynamic reference might lead. Validation settles which one it was."""
        if "$recursiveRef" in self.keywords:
            return [self.graph.root, self._resolve("#")]
        if (reference := self.keywords.get("$dynamicRef")) is None:
            return []
        anchor = Reference.parse(reference).anchor
        named = self.graph.named.values()
        others = [node for node in named if node.keywords.get("$dynamicAnchor") == anchor]
        return [self._resolve(reference), *others]

    def _resolve(self, text: str) -> "Node":
        reference = Reference.parse(text, self.base)
        start = reference.address, reference.anchor
        root = self.graph.root
        node = root if start == (root.base, "") else self.graph.named.get(start)
        if node is None:
            # The validator found it, so it is one of the meta-schemas that the validator holds.
            return self.derive({"type": "object", "maxProperties": 0})
        try:
            _, path = reference.follow(node.raw)
        except LookupError:
            raise GenerationError(self.place, f"the $ref {text!r} leads nowhere") from None
        while path:  # by the same steps as `children`, so that a place has only one node
            holds_several = path[0] in _BY_NAME or isinstance(node.raw[path[0]], list)
            size = 2 if holds_several else 1
            node, path = node.child(*path[:size]), path[size:]
        return node


class Graph:
    def __init__(self, schema: Any, *, ref_hides_siblings: bool) -> None:
        self.ref_hides_siblings = ref_hides_siblings
        self.root = Node(schema, "#", ROOT_URI, self)

    @cached_property
    def named(self) -> dict[tuple[str, str], Node]:
        """Resources by (address, ""), and anchors by (address, name)."""
        named: dict[tuple[str, str], Node] = {}
        nodes = [self.root]
        for node in nodes:
            for anchor in ("", *node.anchors):
                if isinstance(anchor, str):
                    named.setdefault((node.base, anchor), node)
            nodes += node.children(*(name for name in APPLIED if name in node.keywords))
            for keyword in _DEFINITIONS:
                if isinstance(node.raw, dict) and isinstance(node.raw.get(keyword), dict):
                    nodes += (node.child(keyword, name) for name in node.raw[keyword])
        return named

    def reachable(self) -> list[Node]:
        nodes, seen = [self.root], {self.root}
        for node in nodes:
            applied = node.children(*(name for name in APPLIED if name in node.keywords))
            for other in (*node.conjuncts, *node.dynamic_targets, *applied):
                if other not in seen:
                    seen.add(other)
                    nodes.append(other)
        return nodes
