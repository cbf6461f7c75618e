"""One run of a client: its processes, its limits and its end."""

from opsim.run.attached import Attached
from opsim.run.client import Client
from opsim.run.commands import Command, mask_own_command
from opsim.run.confinement import Confinement
from opsim.run.life import Life
from opsim.run.rest import SETTLE_S
from opsim.run.runner import Order, Runner
from opsim.run.service import Service
from opsim.run.supervisor import Standstill
from opsim.run.workflows import Workflow

__all__ = [
    "SETTLE_S",
    "Attached",
    "Client",
    "Command",
    "Confinement",
    "Life",
    "Order",
    "Runner",
    "Service",
    "Standstill",
    "Workflow",
    "mask_own_command",
]
