"""What crosses the wire: frozen values, camelCase in JSON, with times in RFC 3339 UTC."""

from contracts.errors import ApiError
from contracts.ids import CorrelationId, IdempotencyKey, IncidentId, ServiceId, TenantId, UserId
from contracts.incidents import (
    AddNoteCommand,
    CreateIncidentCommand,
    IncidentDetail,
    IncidentStatus,
    IncidentSummary,
    Note,
    SetStatusCommand,
    Severity,
)
from contracts.rail import Payment, SubmitCommand, SubmitResult
from contracts.services import Deployment, HealthStatus, Service, ServiceStatusResult
from contracts.tenants import TenantState
from contracts.wire import InvalidInputError

__all__ = [
    "AddNoteCommand",
    "ApiError",
    "CorrelationId",
    "CreateIncidentCommand",
    "Deployment",
    "HealthStatus",
    "IdempotencyKey",
    "IncidentDetail",
    "IncidentId",
    "IncidentStatus",
    "IncidentSummary",
    "InvalidInputError",
    "Note",
    "Payment",
    "Service",
    "ServiceId",
    "ServiceStatusResult",
    "SetStatusCommand",
    "Severity",
    "SubmitCommand",
    "SubmitResult",
    "TenantId",
    "TenantState",
    "UserId",
]
