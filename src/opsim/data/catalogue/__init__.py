"""Named patterns of real data, and variants of them. Needs numpy, the `catalogue` extra."""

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
