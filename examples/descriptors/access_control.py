"""A decision depends on who does what to which resource, and not on the request's trace id."""

from typing import Protocol, TypedDict

from opsim.simulation import Descriptor, Simulation


class AccessControl(Protocol):
    def allows(self, role: str, action: str, resource: str, trace_id: str = "") -> bool: ...


class Request(TypedDict):
    role: str
    action: str
    resource: str


ALLOWS = Descriptor[Request, bool](
    "AccessControl.allows",
    key=("role", "action", "resource"),
    derive=lambda request: request["role"] == "admin" or request["action"] == "read",
)

if __name__ == "__main__":
    sim = Simulation()
    access = sim.double(AccessControl)
    for role in ("admin", "viewer"):
        ALLOWS.add(sim, {"role": role, "action": "delete", "resource": "runbooks"})
    assert access.allows("admin", "delete", "runbooks", trace_id="t-1")
    assert not access.allows("viewer", "delete", "runbooks", trace_id="t-2")
