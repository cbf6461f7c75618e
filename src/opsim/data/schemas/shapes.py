"""What several subschemas ask of one value together, once every choice has been made."""

import sys
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import Any

from opsim.data.schemas.nodes import IN_PLACE, Node
from opsim.data.schemas.validation import compile_schema, matcher

Goal = tuple[Node, ...]
"""The subschemas that one value must satisfy."""

# "fraction" is a number that is no integer, which `not` and `oneOf` can ask for.
KINDS = ("string", "integer", "fraction", "boolean", "null", "array", "object")
UNLESS = "opsim:unless"
"""In a derived node: a schema without references that the value must break."""

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_TEXT = ("minLength", "maxLength", "pattern", "format")
_HINTS = {
    "object": {
        *("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
        *("minProperties", "maxProperties", "dependentRequired", "unevaluatedProperties"),
    },
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"},
    "integer": set(_BOUNDS),
    "fraction": set(_BOUNDS),
    "string": set(_TEXT),
}


def kinds_of(types: str | list[str]) -> list[str]:
    names = [types] if isinstance(types, str) else types
    return [*names, "integer", "fraction"] if "number" in names else names


def _kind(value: object) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "fraction"
    names = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
    return names.get(type(value), "null")


class Shape:
    def __init__(self, parts: Goal, place: str) -> None:
        self.parts, self.place = parts, place
        allowed = [kinds_of(part.keywords["type"]) for part in parts if "type" in part.keywords]
        self.kinds = list(KINDS)
        for kinds in allowed:
            self.kinds = [kind for kind in self.kinds if kind in kinds]
        self.every = cache(self._every)
        self.span = cache(self._span)
        self.member = lru_cache(maxsize=1000)(self._member)  # invented names would pile up for ever

    def _every(self, keyword: str) -> list[Any]:
        return [part.keywords[keyword] for part in self.parts if keyword in part.keywords]

    def _span(self, counted: str) -> tuple[int, int]:
        """The least and greatest count of "Length", "Items" or "Properties"."""
        low = max(self.every(f"min{counted}"), default=0)
        high = min(self.every(f"max{counted}"), default=sys.maxsize)
        return int(low), int(high)

    @cached_property
    def likely_kinds(self) -> list[str]:
        """The kinds that the author had in mind: with `properties` but no `type`, an object."""
        if any(not part.derived and "type" in part.keywords for part in self.parts):
            return self.kinds
        used = {keyword for part in self.parts for keyword in part.keywords}
        hinted = [kind for kind in self.kinds if used & _HINTS.get(kind, set())]
        return hinted or [kind for kind in self.kinds if kind in KINDS[:4]] or self.kinds

    @cached_property
    def accepts(self) -> Callable[[Any], bool]:
        """The test of the keywords that need no subschema."""
        tests: list[Any] = [{"not": schema} for schema in self.every(UNLESS)]
        for keyword in (*_BOUNDS, *_TEXT):
            tests += ({keyword: value} for value in self.every(keyword) if type(value) is not bool)
        tests += ({"enum": values} for values in self._listed[1:])
        return compile_schema({"allOf": tests}).is_valid if tests else lambda _: True

    @cached_property
    def _listed(self) -> list[list[Any]]:
        return [*([value] for value in self.every("const")), *self.every("enum")]

    @cached_property
    def values(self) -> list[Any] | None:
        """What remains of `enum` and `const`, if there are any."""
        if not self._listed:
            return None
        return [v for v in self._listed[0] if _kind(v) in self.kinds and self.accepts(v)]

    @cached_property
    def declared(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.every("properties") for name in names))

    @cached_property
    def required(self) -> list[str]:
        return self.with_dependents([name for names in self.every("required") for name in names])

    @cached_property
    def optional(self) -> list[str]:
        required = set(self.required)
        return [name for name in self.declared if name not in required]

    @cached_property
    def name_rules(self) -> Goal:
        return tuple(node for part in self.parts for node in part.children("propertyNames"))

    @cached_property
    def lists_required(self) -> bool:
        return any("required" in part.keywords and not part.derived for part in self.parts)

    @cached_property
    def _dependents(self) -> list[dict[str, Any]]:
        return [*self.every("dependentRequired"), *self.every("dependencies")]

    def with_dependents(self, names: list[str]) -> list[str]:
        found = list(dict.fromkeys(names))
        for name in found:
            for dependents in self._dependents:
                if isinstance(others := dependents.get(name), list):
                    found += [other for other in others if other not in found]
        return found

    def allows(self, name: str) -> bool:
        return all(node.raw is not False for node in self.member(name))

    def _member(self, name: str) -> Goal:
        return self._goal(lambda part: _for_member(part, name), "unevaluatedProperties")

    def item(self, index: int) -> Goal:
        return self._items[min(index, self.prefix_length)]

    @cached_property
    def prefix_length(self) -> int:
        prefixes = [*self.every("prefixItems"), *self.every("items")]
        return max((len(prefix) for prefix in prefixes if isinstance(prefix, list)), default=0)

    @cached_property
    def _items(self) -> list[Goal]:
        def goal(index: int) -> Goal:
            return self._goal(lambda part: _for_item(part, index), "unevaluatedItems")

        return [goal(index) for index in range(self.prefix_length + 1)]

    def _goal(self, applied: Callable[[Node], list[Node]], unevaluated: str) -> Goal:
        if not self.every(unevaluated):
            return tuple([node for part in self.parts for node in applied(part)])
        found = {part: applied(part) for part in self.parts}
        goal = [node for nodes in found.values() for node in nodes]
        for part in self.parts:
            if unevaluated in part.keywords:
                below = self._below(part)
                if not any(found[other] for other in (part, *below)) and not any(
                    unevaluated in other.keywords for other in below
                ):
                    goal.append(part.child(unevaluated))
        return tuple(goal)

    def _below(self, top: Node) -> list[Node]:
        """The parts whose evaluations `unevaluated...` in `top` can see."""
        found = [top]
        for node in found:
            others = (*node.conjuncts, *node.dynamic_targets, *node.children(*IN_PLACE))
            found += [other for other in others if other in self.parts and other not in found]
        return found[1:]


def _for_member(part: Node, name: str) -> list[Node]:
    nodes = [
        part.child("patternProperties", pattern)
        for pattern in part.keywords.get("patternProperties", ())
        if matcher(pattern).is_valid(name)
    ]
    if name in part.keywords.get("properties", ()):
        nodes.insert(0, part.child("properties", name))
    return nodes or list(part.children("additionalProperties"))


def _for_item(part: Node, index: int) -> list[Node]:
    legacy = isinstance(part.keywords.get("items"), list)
    prefix, rest = ("items", "additionalItems") if legacy else ("prefixItems", "items")
    if index < len(part.keywords.get(prefix, ())):
        return [part.child(prefix, index)]
    return list(part.children(rest))
