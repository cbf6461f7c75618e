"""What is wrong with a value, in words that name its field."""

import functools
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import jsonschema_rs as rs

from opsim.data.schemas.validation import explain

MAX_PROBLEMS = 5


def problems_of(validator: rs.Validator, value: Any, label: str) -> list[str]:
    try:
        if validator.is_valid(value):
            return []
        errors = list(islice(_causes(validator.iter_errors(value)), MAX_PROBLEMS))
    except ValueError:
        return [f"{label} is nested too deeply, or holds text that is not UTF-8"]
    problems = []
    for error in errors:
        field = label + "".join(
            f"[{step}]" if isinstance(step, int) else f".{step[:100]}"
            for step in error.instance_path
        )
        if isinstance(error.kind, rs.ValidationErrorKind.Required):
            problems.append(f"{field}.{error.kind.property} is required")
        else:
            problems.append(f"{field}: {explain(error)}")
    return list(dict.fromkeys(problems))


def _causes(errors: Iterable[rs.ValidationError]) -> Iterator[rs.ValidationError]:
    """A union's refusal names no field, so report the errors of its closest branch."""
    for error in errors:
        branches = getattr(error.kind, "context", None)
        if not branches or not all(branches):
            yield error
            continue
        yield from _causes(min(branches, key=functools.partial(_distance, error)))


def _distance(union: rs.ValidationError, errors: list[rs.ValidationError]) -> tuple[int, int]:
    """How unlikely it is that the caller meant a branch. A wrong type or tag counts the most."""
    depth = len(union.instance_path)
    penalties = {("type", depth): 100, ("enum", depth + 1): 1, ("const", depth + 1): 1}
    keywords = [(error.kind.name, len(error.instance_path)) for error in errors]
    return sum(penalties.get(keyword, 0) for keyword in keywords), len(errors)
