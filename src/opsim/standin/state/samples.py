"""Generates the fields of a new resource, which must not come out cancelled or failed by chance."""

import re
from typing import Any

from opsim.standin.state.merging import Merger
from opsim.standin.state.names import as_text, normalized
from opsim.standin.state.records import Record
from opsim.standin.state.shapes import Shape

_ENDED = re.compile(
    r"cancel|fail|deleted|expired|void|rejected|declined|error|inactive|disabled|archived|closed"
)


def sample_new_resource(shape: Shape, seed: str, like: Record) -> Record:
    sample = shape.sample(seed, like)
    if not isinstance(sample, dict):
        return {}
    wanted = {name: _initial_value(name, shape.member(name), v) for name, v in sample.items()}
    changes = {name: value for name, value in wanted.items() if value is not sample[name]}
    return Merger(seed).merge(shape, sample, changes)


def _initial_value(name: str, shape: Shape, generated: Any) -> Any:
    """What the field should be in a resource that has just been created."""
    word = normalized(name).removeprefix("is")
    if defaults := shape.values_of("default"):
        return defaults[0]
    if isinstance(generated, dict):
        if not (shape.fields or shape.required):
            return {}  # a map such as `metadata` holds only what a client puts there
        # An embedded list has no next page.
        return generated | {"has_more": False} if generated.get("has_more") is True else generated
    if isinstance(generated, bool):
        is_good = word in ("active", "enabled", "ok", "success")
        return is_good or (generated and not _ENDED.match(word))
    if word.endswith(("status", "state")) and _is_ended(generated):
        return next((each for each in shape.choices if each and not _is_ended(each)), generated)
    return None if _ENDED.match(word) and word.endswith("at") else generated


def _is_ended(status: Any) -> bool:
    return bool(_ENDED.match(normalized(as_text(status))))
