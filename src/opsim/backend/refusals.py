"""The operations API's error replies."""

from opsim.wire.http import RefusalError
from opsim_contracts import IncidentStatus
from opsim_contracts.constraints import quote


def missing(noun: str, name: object) -> RefusalError:
    """Also for another tenant's resource, so that its existence is not revealed."""
    return RefusalError(404, "not_found", f"there is no {noun} {quote(str(name))}")


def unknown_service(service: object) -> RefusalError:
    message = f"serviceId {quote(str(service))} is not one of this tenant's services"
    return RefusalError(422, "unknown_service", message)


def invalid_transition(current: IncidentStatus, wanted: IncidentStatus) -> RefusalError:
    allowed = ", ".join(current.next_statuses())
    message = f"status cannot move from {current} to {wanted}, only to {allowed}"
    return RefusalError(409, "invalid_transition", message)
