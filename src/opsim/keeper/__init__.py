"""What runs beside opsim, to hold a command's processes, seal them, and give them a room.

It imports nothing else of opsim, so that it starts quickly.
"""

from opsim.keeper.guard import OPENING, TAKEN, Seal, start_confined
from opsim.keeper.probes import status_at
from opsim.keeper.rooms import list_changes
from opsim.keeper.serving import serve
from opsim.keeper.trees import adopt_orphans

__all__ = [
    "OPENING",
    "TAKEN",
    "Seal",
    "adopt_orphans",
    "list_changes",
    "serve",
    "start_confined",
    "status_at",
]
