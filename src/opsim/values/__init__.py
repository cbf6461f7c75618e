"""Walking, comparing and copying any Python value, and turning it into JSON values."""

from opsim.values.copying import snapshot
from opsim.values.forms import (
    SCALAR_TAGS,
    TAUGHT,
    TYPE_TAG,
    Public,
    freeze,
    opaque_in,
    plain,
    tag_taught,
    teach,
    untagged,
)
from opsim.values.parts import SCALARS, Field, declared_fields, fields_of, leaves

__all__ = [
    "SCALARS",
    "SCALAR_TAGS",
    "TAUGHT",
    "TYPE_TAG",
    "Field",
    "Public",
    "declared_fields",
    "fields_of",
    "freeze",
    "leaves",
    "opaque_in",
    "plain",
    "snapshot",
    "tag_taught",
    "teach",
    "untagged",
]
