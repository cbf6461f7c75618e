"""Finds what an operation does to which collection, when the operation is first called."""

import contextlib
import difflib
import functools
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import attrs

from opsim.journal.fields import words_of
from opsim.standin.openapi import Api, Match, Operation
from opsim.standin.state.collection import Collection
from opsim.standin.state.layout import Layout
from opsim.standin.state.names import ID_NAMES, normalized, singular
from opsim.standin.state.paging import Paging
from opsim.standin.state.paths import ANY, Pattern, Template, matches_pattern, noun_of
from opsim.standin.state.records import Record
from opsim.standin.state.shapes import SIMILARITY, Shape, Shapes

_COPY_WORDS = frozenset({"clone", "copy", "duplicate", "fork"})
_UPDATE_WORDS = frozenset(
    {"update", "edit", "modify", "patch", "set", "change", "rename", "replace"}
)
_ACTION_WORDS = frozenset({"add", "append", "increment", "decrement", "send", "execute", "invoke"})
_FILLER_WORDS = frozenset({"post", "by", "id", "api", "v", "using"})
_GENERIC_PARAMETERS = (*ID_NAMES, "name", "key", "slug")


class Verb(Enum):
    CREATE = auto()
    LIST = auto()
    GET = auto()
    UPDATE = auto()
    DELETE = auto()
    ACT = auto()
    """Something is done to an item, such as `confirm`, and the reply is that item."""


_ITEM_VERBS = {"GET": Verb.GET, "PUT": Verb.UPDATE, "PATCH": Verb.UPDATE, "DELETE": Verb.DELETE}


class _Target(NamedTuple):
    verb: Verb
    prefix: Pattern
    key_position: int | None = None


@attrs.frozen(eq=False, kw_only=True)
class Role:
    """What one operation does to one collection."""

    verb: Verb
    collection: Collection
    operation: Operation
    template: Template
    key_position: int | None
    """Which segment of the path is the item's id, if any."""
    body: Shape
    paging: Paging | None
    """Only a list has it."""

    def fields_from_path(self, segments: Sequence[str]) -> Record:
        """The fields that hold the parents' ids, such as `order_id` under `/orders/{id}/lines`."""
        pattern, shape = self.template.pattern, self.collection.shape
        found: Record = {}
        for n, segment in enumerate(pattern[: len(segments)][: self.key_position]):
            if segment == ANY:
                parent, parameter = noun_of(pattern[:n]), self.template.parameter_at(n)
                # A parent's `{id}` or `{name}` is not the child's field of that name.
                names = [] if normalized(parameter) in _GENERIC_PARAMETERS else [parameter]
                names += [parent + normalized(parameter), f"{parent}id", parent]
                fields = filter(None, map(shape.find_field, names))
                if field := next((f for f in fields if (f,) != self.collection.key_path), None):
                    found[field] = segments[n]
        return found


class Collections:
    """Made once for a document, and shared by every stand-in that serves it."""

    def __init__(self, api: Api) -> None:
        self._api, self._shapes = api, Shapes(api.document, api.schemas)
        self._layout = Layout(api, self._shapes)
        self.template, self.item_view = self._layout.template, self._layout.item_view
        self.role = functools.cache(self._find_role)

    def is_update(self, match: Match) -> bool:
        """Whether it is an update that is safe to repeat. A JSON Patch is not: it can append."""
        role = self.role(match.operation)
        if role is None or role.verb is not Verb.UPDATE or "array" in role.body.types:
            return False
        return _ACTION_WORDS.isdisjoint(_descriptive_words(role.operation))

    def role_at(self, segments: Sequence[str]) -> Role | None:
        """A role of the collection at a path whose parameters are filled in."""
        prefixes = [each for each in self._roles_by_prefix if matches_pattern(segments, each)]
        prefix = min(prefixes, key=lambda each: each.count(ANY), default=None)
        return None if prefix is None else self._roles_by_prefix[prefix]

    def nearest_path(self, path: str) -> str:
        """The collection's path that is spelt most like this one, for an error message."""
        known = ["/" + "/".join(prefix) for prefix in self._roles_by_prefix]
        return "".join(difflib.get_close_matches(path[:200], known, n=1, cutoff=0)) or "none"

    @functools.cached_property
    def _roles_by_prefix(self) -> dict[Pattern, Role]:
        roles = filter(None, map(self.role, self._api.operations))
        return {role.collection.prefix: role for role in roles}

    def _find_role(self, operation: Operation) -> Role | None:
        layout, template = self._layout, self.template(operation.template)
        pattern = template.pattern
        if operation.selectors or (operation.is_variant and not pattern):
            return None
        # If the document is faulty here, the operation has no role and its reply gives the cause.
        with contextlib.suppress(ValueError, RecursionError):
            target = self._item_target(operation, pattern)
            if target := target or self._collection_target(operation, pattern):
                collection, is_list = layout.collection(target.prefix), target.verb is Verb.LIST
                return Role(
                    verb=target.verb,
                    collection=collection,
                    operation=operation,
                    template=template,
                    key_position=target.key_position,
                    body=self._shapes.of(operation.body_schema),
                    paging=layout.paging(operation, collection) if is_list else None,
                )
        return None

    def _item_target(self, operation: Operation, pattern: Pattern) -> _Target | None:
        """For a path with an item's id, such as `/orders/{id}` or `/orders/{id}/pay`."""
        layout, method = self._layout, operation.method
        if pattern[-2:-1] == (ANY,) and pattern[-1] != ANY and method in ("POST", "PUT", "PATCH"):
            is_nested = layout.item_operations(pattern) or layout.list_at(pattern)
            is_copy = normalized(pattern[-1]) in _COPY_WORDS
            if not (is_nested or is_copy) and self._returns_item(operation, pattern[:-2]):
                return _Target(Verb.ACT, pattern[:-2], len(pattern) - 2)
        if pattern[-1:] != (ANY,) or (method in ("GET", "POST") and layout.is_collection(pattern)):
            return None
        prefix = pattern[:-1]
        verb = (
            self._verb_of_post(operation, prefix) if method == "POST" else _ITEM_VERBS.get(method)
        )
        return _Target(verb, prefix, len(prefix)) if verb else None

    def _verb_of_post(self, operation: Operation, prefix: Pattern) -> Verb | None:
        """For a POST to an item. An update may be repeated, so calling it one takes evidence."""
        methods, collection = self._layout.item_operations(prefix), self._layout.collection(prefix)
        if "GET" not in methods and not collection.has_create:
            return None
        words, returns_item = _descriptive_words(operation), self._returns_item(operation, prefix)
        if words & _UPDATE_WORDS:
            return Verb.UPDATE
        if "create" in words:
            return Verb.CREATE
        if not returns_item:
            return None
        if operation.responses.choose().status == 201:
            return Verb.CREATE
        takes_fields = self._shapes.of(operation.body_schema).count_shared(collection.shape)
        has_other_update = "PUT" in methods or "PATCH" in methods
        return Verb.UPDATE if takes_fields and not has_other_update and not words else Verb.ACT

    def _collection_target(self, operation: Operation, pattern: Pattern) -> _Target | None:
        """For a path without an item's id, such as `/orders` or `/orders/search`."""
        layout = self._layout
        if (prefix := layout.prefix_of(pattern)) is None:
            return None
        if operation is layout.list_at(pattern):
            return _Target(Verb.LIST, prefix)
        if operation is layout.create_at(pattern):
            return _Target(Verb.CREATE, prefix)
        if prefix != pattern:
            return None
        # Some documents forget the array around a list's items. Such a list shows the newest.
        if operation.method == "GET" and layout.create_at(pattern):
            if self._returns_item(operation, prefix) or self._returns_summary(operation, prefix):
                return _Target(Verb.GET, prefix)
        # The petstore's `PUT /pet` has the pet's id in the body.
        elif operation.method == "PUT" and (key_path := layout.collection(prefix).key_path):
            has_id = self._shapes.of(operation.body_schema).find_field(key_path[0])
            return _Target(Verb.UPDATE, prefix) if has_id else None
        return None

    def _returns_summary(self, operation: Operation, prefix: Pattern) -> bool:
        """Whether its reply is an item's id with some of the item's other fields."""
        view = self._layout.success_view(operation, prefix)
        collection = self._layout.collection(prefix)
        if not (view and collection.key_path and view.shape.find_field(collection.key_path[0])):
            return False
        return view.shape.count_shared(collection.shape) > SIMILARITY * len(view.shape.fields)

    def _returns_item(self, operation: Operation, prefix: Pattern) -> bool:
        if not self._layout.item_operations(prefix):
            return False
        view = self._layout.success_view(operation, prefix)
        if view is None or 0 in view.path:  # an array of them is no single item
            return False
        return view.shape.resembles(self._layout.collection(prefix).shape)


def _descriptive_words(operation: Operation) -> set[str]:
    """The words of its name that its path lacks or, if there are none, its summary's first word."""
    known = {singular(word) for word in words_of(operation.template)} | _FILLER_WORDS
    summary = words_of(str(operation.node.get("summary", "")))
    for words in (words_of(operation.name), summary[:1]):
        if new := {word.removesuffix("s") for word in words if singular(word) not in known}:
            return new
    return set()
