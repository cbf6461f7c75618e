"""Running a program or a Python workflow against a sandbox."""

from opsim.clients.client import Client, Ending
from opsim.clients.commands import Command
from opsim.clients.watchdog import Watchdog
from opsim.clients.workflows import Workflow

__all__ = ["Client", "Command", "Ending", "Watchdog", "Workflow"]
