"""Checks a request field that the user names against a document or a recording, to catch typos."""

import re
from typing import Any

from opsim.standin.openapi import Operation, UnusableError, properties_of
from opsim.values import leaves

_STEP = re.compile(r"[^.\[\]]+")


def documented_alternatives(field: str, operation: Operation) -> set[str] | None:
    """None if the operation's requests may have this field, or else the fields to suggest."""
    part, *steps = _STEP.findall(field)
    try:
        parameters = {str(p.get("name")): True for p in operation.parameters if p.get("in") == part}
        schemas = [{"body": operation.body_schema, "query": {"properties": parameters}}.get(part)]
        for depth, step in enumerate(steps):
            nodes = [node for each in schemas for node in operation.document.parts(each)]
            named = properties_of(nodes)
            index = step if step.isdigit() else "[0]"
            named += [(index, node["items"]) for node in nodes if "items" in node]
            is_open = any(n.get("additionalProperties") or "patternProperties" in n for n in nodes)
            schemas = [rule for name, rule in named if _STEP.findall(str(name))[:1] == [step]]
            if is_open or not named or not operation.validates:
                return None
            if not schemas:
                above = ".".join([part, *steps[:depth]])
                return {f"{above}.{name}".replace(".[", "[") for name, _ in named}
    except UnusableError:  # reported when the operation is called
        pass
    return None


def recorded_alternatives(field: str, request: Any) -> set[str] | None:
    """None if the recorded request has this field, or else the fields to suggest."""
    steps = _STEP.findall(field)
    paths = {path for path, _ in leaves({steps[0]: request.get(steps[0])})}
    # A prefix either way is a match: a body that was recorded as text shows no fields.
    if any(all(map(str.__eq__, steps, _STEP.findall(path))) for path in paths):
        return None
    return paths
