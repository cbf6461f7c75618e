"""Named patterns of real data, and variants of them. Needs numpy, the `catalogue` extra."""

try:
    import numpy  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "the catalogue needs numpy: pip install numpy", name="numpy"
    ) from error

from opsim.data.catalogue.envelope import CatalogueError, Envelope
from opsim.data.catalogue.folder import Catalogue, Step
from opsim.data.catalogue.importing import read_exemplars
from opsim.data.catalogue.pattern import Pattern
from opsim.data.catalogue.synthesis import Change, Mutator, Noise

__all__ = [
    "Catalogue",
    "CatalogueError",
    "Change",
    "Envelope",
    "Mutator",
    "Noise",
    "Pattern",
    "Step",
    "read_exemplars",
]
