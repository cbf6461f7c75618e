"""The converter between JSON and contracts. It coerces nothing and names every bad field."""

import contextlib
import difflib
import re
from collections.abc import Callable, Iterable
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from enum import StrEnum
from typing import Any, TypeVar, get_args

import attrs
import cattrs
import orjson
from cattrs.gen import make_dict_unstructure_fn, override

from opsim_contracts.constraints import ConstraintError, quote
from opsim_contracts.dates import read_time, with_zone
from opsim_contracts.ids import Identifier

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]
_MAX_PROBLEMS_SHOWN = 10
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


class InvalidInputError(ValueError):
    """Everything that is wrong with one input, as pairs of a path and a problem."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        shown = [
            f"{path.removeprefix('.')} {problem}".strip()
            for path, problem in self.problems[:_MAX_PROBLEMS_SHOWN]
        ]
        more = len(self.problems) - len(shown)
        return "; ".join(shown) + (f"; and {more} more" if more else "")


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a wrong name: the nearest right one, or else the choices."""
    choices = sorted(choices)
    if nearest := difflib.get_close_matches(word[:200], choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > 20 else ""
    return f"the choices are {', '.join(choices[:20])}{more}" if choices else "there are none"


def format_instant(instant: datetime) -> str:
    return orjson.dumps(instant.astimezone(UTC), option=orjson.OPT_UTC_Z)[1:-1].decode()


def _located(step: str, error: ValueError) -> list[tuple[str, str]]:
    if isinstance(error, InvalidInputError):
        return [(step + path, problem) for path, problem in error.problems]
    return [(step, error.problem if isinstance(error, ConstraintError) else str(error))]


def _exactly(wording: str, *types: type) -> _Hook:
    def structure(value: object, _: object) -> object:
        if type(value) not in types:
            raise ValueError(f"must be {wording}, not {quote(value)}")
        return value

    return structure


_string = _exactly("a string", str)
_array = _exactly("an array", list, tuple)


class Reader:
    """Turns JSON values into contracts.

    `by_hand` is for what people write: it forgives the letter case of names and choices,
    snake_case, an empty optional field, and any unambiguous spelling of a time, taken as UTC where
    it gives no offset. A class's `shorthand` names the field that a bare value stands for.
    """

    def __init__(self, *, by_hand: bool = False, ignore_extra: bool = False) -> None:
        self._by_hand = by_hand
        self._ignore_extra = ignore_extra
        self._converter = converter = cattrs.Converter()
        converter.register_structure_hook_factory(attrs.has, self._object_hook)
        converter.register_structure_hook_factory(
            lambda cls: getattr(cls, "__origin__", None) is tuple, self._array_hook
        )
        converter.register_structure_hook(str, _string)
        converter.register_structure_hook(int, _exactly("an integer", int))
        converter.register_structure_hook(float, _exactly("a number", int, float))
        converter.register_structure_hook(bool, _exactly("true or false", bool))
        converter.register_structure_hook(StrEnum, self._choice)
        converter.register_structure_hook(datetime, self._instant)
        converter.register_structure_hook(Identifier, lambda value, cls: cls(_string(value, str)))

    def read(self, value: object, cls: type[T], *, name: str = "") -> T:
        """Structure a JSON value. `name` is what errors call it."""
        try:
            return self._converter.structure(value, cls)
        except ValueError as error:
            raise InvalidInputError(_located(name, error)) from None

    def loads(self, body: bytes, cls: type[T]) -> T:
        return self.read(parse_object(body), cls)

    def _choice(self, value: Any, cls: type[StrEnum]) -> StrEnum:
        try:
            return cls(value)
        except ValueError:
            for member in cls if self._by_hand else ():
                if member.lower() == str(value).lower():
                    return member
        raise ValueError(f"must be one of {', '.join(cls)}, not {quote(value)}")

    def _instant(self, value: Any, _: object) -> datetime:
        wanted = "must be a time such as 2026-09-01T00:00:00Z"
        instant = value if self._by_hand and isinstance(value, datetime) else None
        if isinstance(value, str) and (self._by_hand or _RFC_3339.fullmatch(value)):
            try:
                instant = read_time(value)
            except ValueError as ambiguity:
                raise ValueError(f"{wanted}: {ambiguity}") from None
        with contextlib.suppress(OverflowError):
            # The first and last years stand for "never" elsewhere, and PostgreSQL's driver
            # turns their ends into infinities.
            if instant and MINYEAR < (utc := with_zone(instant).astimezone(UTC)).year < MAXYEAR:
                return utc
        raise ValueError(f"{wanted}, not {quote(value)}")

    def _array_hook(self, cls: Any) -> _Hook:
        item_type = get_args(cls)[0]
        structure_item = self._converter.get_structure_hook(item_type)

        def structure(value: object, _: object) -> tuple[object, ...]:
            items, problems = [], []
            for index, item in enumerate(_array(value, cls)):
                try:
                    items.append(structure_item(item, item_type))
                except ValueError as error:
                    problems += _located(f"[{index}]", error)
            if problems:
                raise InvalidInputError(problems)
            return tuple(items)

        return structure

    # cattrs' own hook for classes runs the validators inside `__init__`, where the first failure
    # hides the rest and carries no path.
    def _object_hook(self, cls: Any) -> _Hook:
        fields = {camel_case(field.name): field for field in attrs.fields(cls)}
        hooks = {name: self._converter.get_structure_hook(f.type) for name, f in fields.items()}
        required = {name for name, field in fields.items() if field.default is attrs.NOTHING}
        spellings = {fold(name): name for name in fields} if self._by_hand else {}
        shorthand = getattr(cls, "shorthand", None) if self._by_hand else None

        readers = {name: (field.name, hooks[name], field.type) for name, field in fields.items()}

        def structure(value: Any, _: object) -> object:
            # Most input is right as it stands. Only the rest needs its problems collected.
            if type(value) is dict and not self._by_hand:
                try:
                    arguments = {}
                    for key, item in value.items():
                        argument, hook, kind = readers[key]
                        arguments[argument] = hook(item, kind)
                    return cls(**arguments)
                except (KeyError, TypeError, ValueError):
                    pass
            return structure_with_problems(value)

        def structure_with_problems(value: object) -> object:
            if shorthand and not isinstance(value, dict | list):
                value = {shorthand: value}
            if not isinstance(value, dict):
                raise ValueError(f"must be an object, not {quote(value)}")
            arguments, seen = {}, set()
            problems: list[tuple[str, str]] = []
            for key, item in value.items():
                name = key if key in fields else spellings.get(fold(str(key)))
                if name is None:
                    if not self._ignore_extra:
                        shown = len(problems) < _MAX_PROBLEMS_SHOWN
                        hint = suggestion(str(key), fields) if shown else ""
                        problems.append((f".{quote(key)}", f"is not a field ({hint})"))
                    continue
                if name in seen:
                    problems.append((f".{name}", "is given twice"))
                seen.add(name)
                if item is None and self._by_hand and name not in required:
                    continue
                field = fields[name]
                try:
                    arguments[field.name] = parsed = hooks[name](item, field.type)
                    if field.validator:
                        field.validator(None, field, parsed)
                except ValueError as error:
                    problems += _located(f".{name}", error)
            if not required <= seen:
                problems += [(f".{name}", "is required") for name in sorted(required - seen)]
            if problems:
                raise InvalidInputError(problems)
            return cls(**arguments)

        return structure


def fold(name: str) -> str:
    """What `serviceId`, `service_id` and `Service-ID` have in common."""
    return name.lower().replace("_", "").replace("-", "")


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError([("the body", f"is not valid JSON: {error}")]) from None
    if not isinstance(value, dict):
        raise InvalidInputError([("the body", f"must be a JSON object, not {quote(value)}")])
    return value


def _camel_case_writer(cls: Any) -> Callable[[Any], object]:
    renames: dict[str, Any] = {
        field.name: override(rename=camel_case(field.name)) for field in attrs.fields(cls)
    }
    return make_dict_unstructure_fn(cls, _writer, **renames)


_writer = cattrs.Converter(unstruct_collection_overrides={tuple: list})
_writer.register_unstructure_hook_factory(attrs.has, _camel_case_writer)
_writer.register_unstructure_hook(Identifier, str)
_writer.register_unstructure_hook(datetime, format_instant)

STRICT = Reader()
BY_HAND = Reader(by_hand=True)


def to_json(value: object) -> Any:
    """A contract, or a list of them, as plain JSON values."""
    return _writer.unstructure(value)


def dumps(value: object) -> bytes:
    return orjson.dumps(to_json(value), option=orjson.OPT_UTC_Z)
