"""The operations API: routes on top, SQL below."""

from opsim.backend.app import OPERATIONS, create_app
from opsim.backend.pool import Pool
from opsim.backend.reseeding import Reseeder
from opsim.backend.tenant_files import read_tenant
from opsim.backend.worlds import Worlds

__all__ = ["OPERATIONS", "Pool", "Reseeder", "Worlds", "create_app", "read_tenant"]
