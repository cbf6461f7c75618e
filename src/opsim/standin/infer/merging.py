"""Makes valid records: generates one, and merges values in under its schema's names and types."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import orjson

from opsim.model import words_of
from opsim.standin.bodies import as_text
from opsim.standin.infer.names import REFERENCE_NAMES, normalized
from opsim.standin.infer.records import Record
from opsim.standin.infer.shapes import Shape

_ABSENT: Any = object()
_ENDED = re.compile(
    r"cancel|fail|deleted|expired|void|rejected|declined|error|inactive|disabled|archived|closed"
)


@attrs.frozen
class Merger:
    seed: str = ""
    """For generating the required fields that are missing."""
    is_update: bool = False
    """In an update, a free-form map keeps its other entries, and a null removes an entry."""

    def merge(self, shape: Shape, base: Record, values: Mapping[str, Any]) -> Record:
        """A new record. A value that the schema would refuse is left out."""
        # Validating the whole once is much quicker than each field, and is usually enough.
        for check_each in (False, True):
            merged = self._merge_fields(shape, base, values, check_each)
            if shape.fits(merged):
                return merged
        # The fields fit one by one but not together, as in a union. Add them to a valid record.
        valid = base if shape.fits(base) else shape.sample(self.seed, merged)
        if not (isinstance(valid, dict) and shape.fits(valid)):
            return merged  # as when a oneOf's branches overlap; at least keep what was sent
        for name, value in merged.items():
            if valid.get(name, _ABSENT) != value and shape.fits(tried := valid | {name: value}):
                valid = tried
        return valid

    def _merge_fields(
        self, shape: Shape, base: Record, values: Mapping[str, Any], check_each: bool
    ) -> Record:
        result = dict(base)
        for name, value in values.items():
            field = shape.find_field(name)
            if field is None and not shape.is_open and name not in base:
                continue
            if field is None and value is None and self.is_update:
                result.pop(name, None)
                continue
            field = field or name
            member = shape.member(field)
            if member.has_flag("writeOnly"):
                continue
            new = self._convert(member, value, base.get(field), check_each)
            if check_each and not member.fits(new):
                if value is None and field not in shape.required:
                    new = _ABSENT
                else:
                    substitutes = ("", [], {}) if value is None else _other_forms(member, new)
                    new = next(filter(member.fits, substitutes), base.get(field, _ABSENT))
            result[field] = new
        result = {name: value for name, value in result.items() if value is not _ABSENT}
        if missing := shape.required - result.keys():
            sample = shape.sample(self.seed, result)
            if isinstance(sample, dict):
                result |= {name: sample[name] for name in sorted(missing) if name in sample}
        return result

    def _convert(self, shape: Shape, value: Any, old: Any, check_each: bool) -> Any:
        if value is None or not shape.types:
            return value
        value = _restructured(shape, value)
        if isinstance(value, dict) and "object" in shape.types:
            base = old if isinstance(old, dict) and (shape.fields or self.is_update) else {}
            if check_each:
                return self.merge(shape, base, value)
            return self._merge_fields(shape, base, value, check_each)
        if isinstance(value, list) and "array" in shape.types:
            return [
                Merger(f"{self.seed}/{n}")._convert(shape.item, each, None, check_each)
                for n, each in enumerate(value)
            ]
        return value


def as_type(shape: Shape, value: Any) -> Any:
    """The value in a form that fits, such as 7 for "7", or None."""
    if shape.fits(value):
        return value
    return next(filter(shape.fits, _other_forms(shape, value)), None)


def _restructured(shape: Shape, value: Any) -> Any:
    """Wrap or parse a value where the reply has a list or an object, and the request does not."""
    types = shape.types
    if isinstance(value, list):
        return {"data": value} if "array" not in types and "data" in shape.fields else value
    if isinstance(value, dict):
        return [value] if types == {"array"} else value
    if shape.may_be_scalar:
        return value
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    if "array" in types:
        return [value]
    for field in filter(None, map(shape.find_field, REFERENCE_NAMES)):
        if as_type(shape.member(field), value) is not None:
            return {field: value}
    return value


def _other_forms(shape: Shape, value: Any) -> Iterator[Any]:
    """Other ways to write the same value, best first. The caller checks which of them fit."""
    if isinstance(value, dict):
        yield from (value[name] for name in REFERENCE_NAMES if name in value)
    elif isinstance(value, list):
        if len(value) == 1:
            yield value[0]
        yield [form for each in value if (form := as_type(shape.item, each)) is not None]
    else:
        text = as_text(value)
        with contextlib.suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(text)
            if isinstance(parsed, float) or (isinstance(parsed, int) and as_text(parsed) == text):
                yield parsed
        yield text
        yield from (each for each in shape.choices if normalized(as_text(each)) == normalized(text))
        if "date-time" in shape.values_of("format"):
            yield from (f"{text}Z", f"{text}T00:00:00Z")
        if "date" in shape.values_of("format"):
            yield text.partition("T")[0]


def sample_new_resource(shape: Shape, seed: str, like: Record) -> Record:
    """Generated fields, which must not make it cancelled or failed by chance."""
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
