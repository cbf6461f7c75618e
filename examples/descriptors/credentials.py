"""Secrets that are plainly fake and differ by name, so a test can tell which one was used."""

from dataclasses import dataclass
from typing import Protocol, TypedDict

from opsim.simulation import Descriptor, RecordedReplay, Simulation


@dataclass(frozen=True)
class Login:
    user: str
    password: str


class Credentials(Protocol):
    def fetch(self, name: str) -> Login: ...


class Named(TypedDict):
    name: str


FETCH = Descriptor[Named, Login](
    "Credentials.fetch",
    key="name",
    derive=lambda named: Login(named["name"], f"fake-for-{named['name']}"),
)

if __name__ == "__main__":
    sim = Simulation()
    credentials = sim.double(Credentials)
    sim.use("Credentials.fetch", RecordedReplay(at_end="repeat"))
    FETCH.add(sim, {"name": "billing"})
    FETCH.add(sim, {"name": "billing"}, Login("billing", "rotated"))
    passwords = [credentials.fetch("billing").password for _ in range(3)]
    assert passwords == ["fake-for-billing", "rotated", "rotated"]
