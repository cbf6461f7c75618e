"""attrs validators that say what they want, both to a person and as JSON Schema."""

import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import attrs

_brief = reprlib.Repr()
_brief.maxstring = 60
quote = _brief.repr
"""A value as an error message shows it: escaped, and shortened."""


class ConstraintError(ValueError):
    def __init__(self, subject: str, problem: str) -> None:
        super().__init__(subject, problem)
        self.problem = problem

    def __str__(self) -> str:
        return " ".join(self.args)


@attrs.frozen(eq=False)
class Must:
    """Accept None, and any value for which `holds` is true."""

    wording: str
    holds: Callable[[Any], object]
    json_schema: Mapping[str, Any]

    def __call__(self, _instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if value is not None and not self.holds(value):
            raise ConstraintError(field.name, f"must {self.wording}, not {quote(value)}")


def text(max_length: int, *, blank: bool = False) -> Must:
    """Text that PostgreSQL can store, which rules out NUL."""
    return Must(
        f"be {'text' if blank else 'non-blank text'} of at most {max_length} characters "
        "without NUL",
        lambda value: len(value) <= max_length and "\0" not in value and (blank or value.strip()),
        {
            "maxLength": max_length,
            "pattern": r"^[^\x00]*$" if blank else r"^[^\x00]*[!-~][^\x00]*$",
        },
    )


def matching(pattern: str, wording: str) -> Must:
    return Must(wording, re.compile(pattern).fullmatch, {"pattern": f"^{pattern}$"})


def between(low: float, high: float) -> Must:
    return Must(
        f"be from {low} to {high}",
        lambda value: low <= value <= high,
        {"minimum": low, "maximum": high},
    )
