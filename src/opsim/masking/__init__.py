"""Finds secrets in any value, and replaces them: by `***` in output, by placeholders in captures.

`walk` visits each part of a value, and `text` searches each string. A secret is recognised by its
name (`names`), by its format (`formats`), or by having been seen before (`known`), as is one that
the program was `given`. In what is stored, any random word is one unless there is `evidence`.
"""

from opsim.masking.formats import OPAQUE, PLACEHOLDER, UUID, looks_random
from opsim.masking.names import is_secret_name, name_of_result, snake_case
from opsim.masking.placeholders import Placeholders, is_masked, opaque_for, placeholder_for
from opsim.masking.rules import USUAL, Masking, mask, mask_command, mask_path, remember
from opsim.masking.walk import MASK

__all__ = [
    "MASK",
    "OPAQUE",
    "PLACEHOLDER",
    "USUAL",
    "UUID",
    "Masking",
    "Placeholders",
    "is_masked",
    "is_secret_name",
    "looks_random",
    "mask",
    "mask_command",
    "mask_path",
    "name_of_result",
    "opaque_for",
    "placeholder_for",
    "remember",
    "snake_case",
]
