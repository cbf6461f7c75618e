"""Converts a Python call to a row: an entry as a corpus file holds it."""

import contextlib
from collections.abc import Callable
from typing import Any

from opsim.corpus.captured import Row
from opsim.corpus.encoding import decode_value, encode_value
from opsim.corpus.keys import Key
from opsim.corpus.method import Method
from opsim.corpus.raising import RecordedError
from opsim.values import freeze, plain


def unmasked_row(
    input: Any, output: Any, error: BaseException | None, method: Method | None
) -> Row:
    """Raises ValueError for an output that would not be read back the same."""
    row = {"input": encode_value(input, tagged=bool(_needs_tags(input, _input_fitter(method))))}
    if error is not None:
        recorded = RecordedError.of(error)
        parts = {"message": recorded.message, "args": recorded.arguments}
        parts |= {"fields": recorded.fields or None}  # type: ignore[dict-item]
        present = {part: value for part, value in parts.items() if value is not None}
        return row | {"error": {"type": recorded.type, **encode_value(present)}}
    fit = _output_fitter(method)
    if (tagged := _needs_tags(output, fit)) is None:
        fit(decode_value(encode_value(output)))  # it may raise a more exact error
        raise ValueError(
            f"its {type(output).__name__} would not come back the same from a file; "
            "annotate the return type more exactly"
        )
    return row | {"output": encode_value(output, tagged=tagged)}


def checked_row(masked: Row, key: Key | None, method: Method | None) -> Row:
    """Add the row's key. Raises ValueError if the row would make the file fail to load."""
    input = _input_fitter(method)(decode_value(masked["input"]))
    if "output" in masked:
        _output_fitter(method)(decode_value(masked["output"]))  # masking can break a validator
    if key:
        # From the masked input, or the key would show the secret and match nothing.
        with contextlib.suppress(LookupError, AttributeError, TypeError, ValueError):
            return {"key": encode_value(key(input))} | masked
    return masked


def _input_fitter(method: Method | None) -> Callable[[Any], Any]:
    return method.fit_input if method else lambda value: value


def _output_fitter(method: Method | None) -> Callable[[Any], Any]:
    return lambda value: method.fit_output(value, from_file=True) if method else value


def _needs_tags(value: Any, fit: Callable[[Any], Any]) -> bool | None:
    """Whether it takes tags for `value` to come back the same. None if even they will not do."""
    nearly_same = None
    for tagged in (False, True):
        with contextlib.suppress(ValueError):
            back = fit(decode_value(encode_value(value, tagged=tagged)))
            if freeze(back) == freeze(value):
                if plain(back) == plain(value):  # which also tells a list from a tuple
                    return tagged
                nearly_same = tagged if nearly_same is None else nearly_same
    return nearly_same
