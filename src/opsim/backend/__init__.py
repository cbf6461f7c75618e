"""The operations API: routes on top, SQL below."""

from opsim.backend.admin import WorldRoutes
from opsim.backend.app import OPENAPI_DOCUMENT, OPERATIONS, create_app
from opsim.backend.pool import Pool
from opsim.backend.reseeding import Reseeder
from opsim.backend.tenant_files import TenantSource, read_tenant, read_tenants
from opsim.backend.worlds import Worlds

__all__ = [
    "OPENAPI_DOCUMENT",
    "OPERATIONS",
    "Pool",
    "Reseeder",
    "TenantSource",
    "WorldRoutes",
    "Worlds",
    "create_app",
    "read_tenant",
    "read_tenants",
]
