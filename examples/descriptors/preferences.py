"""Every tenant gets the derived default, except one that has an entry of its own."""

from typing import Protocol, TypedDict

from opsim.simulation import Descriptor, Simulation

DEFAULTS = {"locale": "en", "time_zone": "UTC"}


class Preferences(Protocol):
    def get(self, user_id: str, name: str) -> str: ...


class Setting(TypedDict):
    name: str


GET = Descriptor[Setting, str](
    "Preferences.get", key="name", derive=lambda setting: DEFAULTS[setting["name"]]
)

if __name__ == "__main__":
    sim = Simulation()
    preferences = sim.double(Preferences)
    GET.add(sim, {"name": "locale"})
    GET.add(sim, {"name": "locale"}, "de", tenant="acme")
    for tenant, locale in [("acme", "de"), ("globex", "en")]:
        with sim.tenant(tenant):
            assert preferences.get("user-1", "locale") == locale
