"""Generates the fields of a new resource, which must not come out cancelled or failed by chance."""

import re
from typing import Any

from opsim.model import words_of
from opsim.standin.infer.merging import Merger
from opsim.standin.infer.names import as_text, normalized
from opsim.standin.infer.records import Record
from opsim.standin.infer.shapes import Shape

_ENDED = re.compile(
    r"cancel|fail|deleted|expired|void|rejected|declined|error|inactive|disabled|archived|closed"
)


def sample_new_resource(shape: Shape, seed: str, like: Record) -> Record:
    sample = shape.sample(seed, like)
    if not isinstance(sample, dict):
        return {}
    return Merger(seed).merge(shape, sample, _corrections(shape, sample))


def _corrections(shape: Shape, sample: Record) -> Record:
    """The fields, at any depth, that should be otherwise in a resource that was just created."""
    found = {}
    for name, value in sample.items():
        member = shape.member(name)
        if isinstance(value, dict) and member.fields and not member.values_of("default"):
            if inner := _corrections(member, value):
                found[name] = inner
        elif (initial := _initial_value(name, member, value)) is not value:
            found[name] = initial
    return found


def _initial_value(name: str, shape: Shape, generated: Any) -> Any:
    word = normalized(name).removeprefix("is")
    if defaults := shape.values_of("default"):
        return defaults[0]
    if isinstance(generated, dict):  # a map such as `metadata` holds only what a client puts there
        return generated if shape.required else {}
    if isinstance(generated, bool):
        if word == "hasmore":  # of an embedded list, which has no next page
            return False
        is_good = word in ("active", "enabled", "ok", "success")
        return is_good or (generated and not _ENDED.match(word))
    if word.endswith(("status", "state")) and _is_ended(generated):
        return next((each for each in shape.choices if each and not _is_ended(each)), generated)
    return None if _ENDED.match(word) and word.endswith("at") else generated


def _is_ended(status: Any) -> bool:
    return any(map(_ENDED.match, words_of(as_text(status))))
