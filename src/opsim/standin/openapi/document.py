"""An OpenAPI document, and where its references lead."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opsim.corpus.files import StrPath
from opsim.data.schemas.references import pointer
from opsim.documents import DocumentError, read_document
from opsim.standin.openapi.files import Files
from opsim.standin.openapi.files import UnusableError as UnusableError
from opsim_contracts.constraints import quote

Node = dict[str, Any]

_VERSION = re.compile(r"([23])(?:\.([0-9]+).*)?")
_SWAGGER_NAMES = {"schemas": "definitions", "securitySchemes": "securityDefinitions"}


class Document:
    def __init__(self, path: StrPath) -> None:
        root = read_document(path)
        if not isinstance(root, dict) or not root.keys() & {"openapi", "swagger"}:
            raise DocumentError(path, "it has no `openapi` field, so it is no OpenAPI document")
        written = str(root.get("openapi", root.get("swagger")))
        if not (version := _VERSION.fullmatch(written)):
            raise DocumentError(path, f"it is version {quote(written)}; convert it to OpenAPI 3")
        self.root: Node = root
        self.is_swagger = version[1] == "2"
        self.is_3_0 = self.is_swagger or version[2] in (None, "0")
        """True for Swagger too. In both, a $ref hides its siblings and a type can be nullable."""
        self.files = Files(Path(path).resolve(), root, has_ids=not self.is_3_0)
        self._targets: dict[str, Any] = {}

    def at(self, reference: Any) -> Any:
        """The target of a $ref. A target that is only another $ref is followed too."""
        if not isinstance(reference, str):
            raise UnusableError(f"a $ref must be text, not {quote(reference)}")
        if reference not in self._targets:
            seen, target = {reference}, self.files.at(reference)
            while isinstance(target, dict) and len(target) == 1 and "$ref" in target:
                if (next_reference := str(target["$ref"])) in seen:
                    raise UnusableError(f"the $ref {quote(reference)} leads to itself")
                seen.add(next_reference)
                target = self.files.at(next_reference)
            self._targets[reference] = target
        return self._targets[reference]

    def mapping(self, node: Any, what: str) -> Node:
        """An object other than a schema, with its $ref followed, or {} for None.

        `what` names it in an error.
        """
        seen, siblings = [], dict[str, Any]()
        while isinstance(node, dict) and "$ref" in node:
            if (reference := node["$ref"]) in seen:
                raise UnusableError(f"the $ref {quote(reference)} leads to itself")
            seen.append(reference)
            siblings = {key: value for key, value in node.items() if key != "$ref"} | siblings
            node = self.at(reference)
        if not isinstance(node, dict | None):
            raise UnusableError(f"{what} must be a mapping, not {quote(node)}")
        # The siblings of a $ref add to its target: a path may have a $ref and more methods.
        return siblings | node if siblings and node else node or siblings

    def listed(self, node: Any, name: str) -> list[Any]:
        """The list under `name`, which may be behind a $ref; or an empty one."""
        value = node.get(name) if isinstance(node, dict) else None
        if isinstance(value, dict) and "$ref" in value:
            value = self.at(value["$ref"])
        return value if isinstance(value, list) else []

    def components(self, kind: str) -> Node:
        with contextlib.suppress(UnusableError):  # an operation that needs one reports it
            if self.is_swagger:
                return self.mapping(self.root.get(_SWAGGER_NAMES.get(kind, kind)), kind)
            return self.mapping(self.mapping(self.root.get("components"), kind).get(kind), kind)
        return {}

    def schema_named(self, name: str) -> str:
        """The $ref to a schema among the components."""
        steps = ["definitions"] if self.is_swagger else ["components", "schemas"]
        return "#" + pointer(*steps, name)

    @functools.cached_property
    def credentials(self) -> set[tuple[str, str]]:
        """The place, and the name in lower case, of each security scheme's parameter."""
        found = set()
        for each in self.components("securitySchemes").values():
            with contextlib.suppress(UnusableError):
                scheme = self.mapping(each, "a security scheme")
                found.add((str(scheme.get("in")), str(scheme.get("name")).lower()))
        return found

    def in_place(self, schema: Any, *keywords: str) -> Iterator[Node]:
        """A schema, and every subschema reached from it through $ref and these keywords."""
        nodes, seen = [schema], set()
        for node in nodes:
            if isinstance(node, dict) and id(node) not in seen:
                seen.add(id(node))
                yield node
                nodes += [self.at(node["$ref"])] if "$ref" in node else []
                nodes += (item for keyword in keywords for item in items(node, keyword))


def members(node: Any, name: str) -> Node:
    """`node[name]` if that is a mapping, and else {}. A document can hold anything anywhere."""
    value = node.get(name) if isinstance(node, dict) else None
    return value if isinstance(value, dict) else {}


def items(node: Any, name: str) -> list[Any]:
    """`node[name]` if that is a list, and else []."""
    value = node.get(name) if isinstance(node, dict) else None
    return value if isinstance(value, list) else []


def schema_of(media: Node, default: Any = None) -> Any:
    """A media type's schema. For a stream, it is that of an array of the stream's items."""
    if "itemSchema" not in media:
        return media.get("schema", default)
    rows = {"type": "array", "items": media["itemSchema"]}
    return {"allOf": [media["schema"], rows]} if "schema" in media else rows
