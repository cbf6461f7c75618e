"""Turns a goal into a shape by making its choices, and knows which choices end a recursion."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from random import Random
from typing import Any

import attrs

from opsim.data.schemas.nodes import Node
from opsim.data.schemas.scalars import Numbers, Strings
from opsim.data.schemas.shapes import KINDS, UNLESS, Goal, Shape, kinds_of

_OPPOSITE_BOUNDS = {
    "minimum": "exclusiveMaximum",
    "maximum": "exclusiveMinimum",
    "exclusiveMinimum": "maximum",
    "exclusiveMaximum": "minimum",
}
_COUNTED = {"Length": "string", "Items": "array", "Properties": "object"}
_TESTED = {"pattern": "string", "format": "string", "multipleOf": "number"}

MAX_DEPTH = 50

Draw = Callable[[Random, str, int], Any]


@attrs.frozen
class Choice:
    """At least one of the options must hold."""

    keyword: str
    place: str
    options: list[Node]


def choices_of(node: Node) -> list[Choice]:
    found: list[tuple[str, list[Any]]] = [
        (keyword, list(node.children(keyword)))
        for keyword in ("anyOf", "oneOf")
        if keyword in node.keywords
    ]
    if node.dynamic_targets:
        found.append(("$dynamicRef", node.dynamic_targets))
    if "if" in node.keywords:
        holds = {"allOf": [*node.children("if", "then")]}
        fails = ({"allOf": [way, *node.children("else")]} for way in _violations(node.child("if")))
        found.append(("if", [holds, *fails]))
    for keyword in ("dependentSchemas", "dependencies"):
        for name, dependency in node.keywords.get(keyword, {}).items():
            if not isinstance(dependency, list):
                absent = {"properties": {name: False}}
                found.append(("dependentSchemas", [node.child(keyword, name), absent]))
    if "not" in node.keywords:
        found.append(("not", list(_violations(node.child("not")))))
    return [
        Choice(
            keyword,
            node.place if node.derived else f"{node.place}/{keyword}",
            [option if isinstance(option, Node) else node.derive(option) for option in options],
        )
        for keyword, options in found
    ]


def _violations(node: Node) -> Iterator[dict[str, Any]]:
    """Schemas whose instances break one keyword of the node."""
    yield from ({"not": other} for other in node.conjuncts)
    for keyword, value in node.keywords.items():
        match keyword:
            case "type":
                yield {"type": [kind for kind in KINDS if kind not in kinds_of(value)]}
            case "enum" | "const":
                yield {UNLESS: {keyword: value}}
            case "pattern" | "format" | "multipleOf":
                yield {"type": _TESTED[keyword], UNLESS: {keyword: value}}
            case "not":
                yield {"allOf": [node.child("not")]}
            case "anyOf" | "oneOf":
                branches = list(node.children(keyword))
                yield {"allOf": [{"not": branch} for branch in branches]}
                if keyword == "oneOf" and len(branches) > 1:
                    yield {"allOf": branches[:2]}
            case "then" if "if" in node.keywords:
                yield {"allOf": [node.child("if")], "not": node.child("then")}
            case "else" if "if" in node.keywords:
                yield {"allOf": [{"not": node.child("if")}], "not": node.child("else")}
            case "required":
                yield from ({"type": "object", "properties": {name: False}} for name in value)
            case "properties":
                for name in value:
                    member = node.child(keyword, name)
                    # Spelled out for a discriminator, so that a clash shows while planning.
                    listed = member.keywords.keys() & {"const", "enum"}
                    flat = listed and member.keywords.keys() - listed <= {"type", "description"}
                    wrong = {name: {UNLESS: member.keywords} if flat else {"not": member}}
                    yield {"type": "object", "required": [name], "properties": wrong}
            case "additionalProperties" | "unevaluatedProperties" if value is not True:
                wrong = {"extra": {"not": node.child(keyword)}}
                yield {"type": "object", "required": ["extra"], "properties": wrong}
            case "items" if not isinstance(value, list):
                yield {"type": "array", "contains": {"not": node.child(keyword)}}
            case "items" | "prefixItems":
                for index, item in enumerate(node.children(keyword)):
                    prefix = [*[True] * index, {"not": item}]
                    yield {"type": "array", "minItems": index + 1, "prefixItems": prefix}
            case "contains":
                yield {"type": "array", "items": {"not": node.child(keyword)}}
            case "uniqueItems" if value:
                yield {"type": "array", "minItems": 2, "items": {"const": 1}}
            case "dependentRequired":
                for name, others in value.items():
                    yield {"type": "object", "required": [name], "not": {"required": others}}
            case "dependentSchemas":
                for name in value:
                    yield {"type": "object", "required": [name], "not": node.child(keyword, name)}
            case "patternProperties" | "propertyNames":
                yield {"type": "object"}
            case _ if keyword in _OPPOSITE_BOUNDS and not isinstance(value, bool):
                yield {"type": "number", _OPPOSITE_BOUNDS[keyword]: value}
            case _ if keyword[:3] == "max" and keyword[3:] in _COUNTED:
                yield {"type": _COUNTED[keyword[3:]], f"min{keyword[3:]}": value + 1}
            case _ if keyword[:3] == "min" and keyword[3:] in _COUNTED and value:
                yield {"type": _COUNTED[keyword[3:]], f"max{keyword[3:]}": value - 1}


class Planner:
    """Everything that it remembers follows from the schema alone, so no seed's data depends on
    what was generated before."""

    def __init__(self) -> None:
        self.choices = cache(choices_of)
        self.negation = cache(lambda node: node.derive({"not": node}))
        self.text_type = cache(lambda node: node.derive({"type": "string"}))
        self.constant = lru_cache(maxsize=1000)(lambda node, value: node.derive({"const": value}))
        self._nothing = cache(lambda node: node.derive(False))
        self._possible = lru_cache(maxsize=20_000)(self._possible_at_a_glance)
        self.settled = lru_cache(maxsize=20_000)(self._settled)
        self.plain = lru_cache(maxsize=20_000)(self._plain)
        self.strings = lru_cache(maxsize=20_000)(Strings)
        self.numbers = lru_cache(maxsize=20_000)(Numbers)
        self.height = cache(self._height)
        self._fits = cache(lambda node, levels: self._fits_in_place(node, levels, {}))
        self._shape = lru_cache(maxsize=20_000)(Shape)
        self._start = lru_cache(maxsize=20_000)(self._without_choices)

    def plan(
        self,
        goal: Goal,
        pick: Callable[[Choice, list[Node]], Node],
        rivals: Collection[Node],
        rng: Random,
    ) -> Shape:
        """A shape for the goal.

        `rivals` are branches of a oneOf to steer clear of, unless they are the one picked.
        """
        shape, open_choices = self._start(goal)
        # Earlier choices bind later ones, so each gets its turn to be first.
        turn = rng.randrange(len(open_choices)) if len(open_choices) > 1 else 0
        pending = open_choices[turn:] + open_choices[:turn]
        while pending:
            # Negations go last, when it is known which of their options would clash.
            choice = next((c for c in pending if c.keyword != "not"), pending[0])
            pending.remove(choice)
            # A branch that is a part already: the subtype that led here through its parent.
            options = [option for option in choice.options if option in shape.parts]
            options = options or list(choice.options)
            while options and not self._possible(
                self._with(shape, picked := pick(choice, options))
            ):
                options.remove(picked)
            if not options:
                return Shape((self._nothing(goal[0]),), choice.place)
            avoided = [o for o in choice.options if o in rivals and o is not picked]
            known = len(shape.parts)
            shape = self._with(shape, picked, *map(self.negation, avoided))
            pending += (c for part in shape.parts[known:] for c in self.choices(part))
        return shape

    def _possible_at_a_glance(self, shape: Shape) -> bool:
        shapes = [shape]
        if shape.kinds == ["object"]:
            goals = map(shape.member, shape.required)
            shapes += (
                self._start(goal)[0]
                for goal in goals
                if len(goal) > 1 or any(node.raw is False for node in goal)
            )
        return all(each.kinds and each.values != [] for each in shapes)

    def _settled(self, goal: Goal) -> Shape | None:
        """The goal's shape, if there is no choice to make, not even of a type."""
        shape, open_choices = self._start(goal)
        one_kind = len(shape.kinds) < 2 or shape.kinds == ["integer", "fraction"]
        return shape if not open_choices and (one_kind or shape.values is not None) else None

    def _plain(self, goal: Goal) -> Draw | None:
        """A short cut for most values: a settled scalar."""
        if (shape := self.settled(goal)) is None:
            return None
        if values := shape.values:
            flat = not any(isinstance(value, list | dict) for value in values)
            return (lambda rng, *_: rng.choice(values)) if flat else None
        if values is None and shape.kinds == ["string"]:
            return self.strings(shape).draw
        if values is None and shape.kinds in (["integer"], ["integer", "fraction"]):
            return self.numbers(shape).draw
        if values is None and shape.kinds == ["boolean"]:
            return lambda rng, *_: rng.random() < 0.5
        return None

    def _without_choices(self, goal: Goal) -> tuple[Shape, list[Choice]]:
        shape = self._with(Shape((), "#"), *goal)
        return shape, [choice for part in shape.parts for choice in self.choices(part)]

    def _with(self, shape: Shape, *nodes: Node) -> Shape:
        parts = dict.fromkeys(shape.parts)
        stack = list(reversed(nodes))
        while stack:
            if (node := stack.pop()) not in parts:
                parts[node] = None
                stack += reversed(node.conjuncts)
        places = (part.place for part in parts if "$ref" not in part.keywords)
        return self._shape(tuple(parts), next(places, shape.place))

    def _height(self, node: Node) -> int:
        """How many levels of nesting the smallest instance needs; over MAX_DEPTH if endless."""
        return next((n for n in range(MAX_DEPTH + 1) if self._fits(node, n)), MAX_DEPTH + 1)

    def _fits_in_place(self, node: Node, levels: int, seen: dict[Node, bool]) -> bool:
        if node not in seen:
            seen[node] = True
            unions = [list(node.children(keyword)) for keyword in ("anyOf", "oneOf")]
            seen[node] = self._fits_alone(node, levels) and all(
                any(self._fits_in_place(option, levels, seen) for option in options)
                for options in (*filter(None, unions), *([other] for other in node.conjuncts))
            )
        return seen[node]

    def _fits_alone(self, node: Node, levels: int) -> bool:
        keywords = node.keywords
        implied = "object" if "properties" in keywords else "array" if "items" in keywords else ""
        kinds = kinds_of(keywords.get("type", implied))
        if not kinds or not set(kinds) <= {"object", "array"}:
            return True
        if levels == 0:
            return False
        declared = keywords.get("properties", ())
        inside = {
            "object": [
                node.child("properties", name)
                for name in keywords.get("required", ())
                if name in declared
            ],
            "array": list(node.children("prefixItems", "items"))[
                : int(keywords.get("minItems", 0))
            ],
        }
        return any(all(self._fits(other, levels - 1) for other in inside[kind]) for kind in kinds)
