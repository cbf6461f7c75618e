"""One run's private dependencies."""

from opsim.world.dependencies import ServedStandin
from opsim.world.host import this_host
from opsim.world.ops import SEEDED_TENANT, Ops
from opsim.world.rail import RAIL_OPERATIONS, Rail
from opsim.world.sandbox import Sandbox, sandbox

__all__ = [
    "RAIL_OPERATIONS",
    "SEEDED_TENANT",
    "Ops",
    "Rail",
    "Sandbox",
    "ServedStandin",
    "sandbox",
    "this_host",
]
