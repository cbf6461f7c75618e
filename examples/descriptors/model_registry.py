"""A key that is a function: the registry ignores letter case, so its corpus does too."""

from dataclasses import dataclass
from typing import Protocol, TypedDict

from opsim.simulation import Descriptor, Simulation


@dataclass(frozen=True)
class Model:
    name: str
    uri: str


class ModelRegistry(Protocol):
    def resolve(self, name: str, stage: str = "production") -> Model: ...


class Reference(TypedDict):
    name: str
    stage: str


RESOLVE = Descriptor[Reference, Model](
    "ModelRegistry.resolve",
    key=lambda reference: (reference["name"].lower(), reference["stage"]),
    derive=lambda reference: Model(reference["name"], "models:/{name}/{stage}".format(**reference)),
)

if __name__ == "__main__":
    sim = Simulation()
    registry = sim.double(ModelRegistry)
    RESOLVE.add(sim, {"name": "triage", "stage": "production"})
    assert registry.resolve("Triage") == Model("triage", "models:/triage/production")
