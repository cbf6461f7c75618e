"""Reading a tenant's document, and checking that its ids are consistent."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from opsim.backend.writes import incident_id
from opsim.documents import errors_of, read_document
from opsim.errors import SetupError
from opsim_contracts import InvalidInputError, TenantId, TenantState, wire

TenantSource = TenantState | Mapping[str, Any] | str | os.PathLike[str]


def read_tenant(source: TenantSource) -> TenantState:
    """Read a state, a document or a file. Every incident of the result has an id."""
    if isinstance(source, TenantState):
        return _checked_with_ids(source)
    if isinstance(source, Mapping):
        return _checked_with_ids(wire.BY_HAND.read(dict(source), TenantState))
    with errors_of(source):
        return _checked_with_ids(wire.BY_HAND.read(read_document(source), TenantState))


def read_tenants(pairs: Iterable[str]) -> dict[TenantId, TenantState]:
    """Read each `NAME=FILE` of the command line."""
    tenants = {}
    for pair in pairs:
        name, _, file = pair.partition("=")
        if not file:
            raise SetupError(f"--tenant must be NAME=FILE, not {pair!r}")
        try:
            tenant = wire.BY_HAND.read(name, TenantId, name="--tenant's NAME")
        except InvalidInputError as error:
            raise SetupError(str(error)) from None
        if tenant in tenants:
            raise SetupError(f"--tenant {name} is given twice")
        tenants[tenant] = read_tenant(Path(file).expanduser())
    return tenants


def _checked_with_ids(state: TenantState) -> TenantState:
    incidents = tuple(
        incident if incident.id else attrs.evolve(incident, id=incident_id(place, incident.title))
        for place, incident in enumerate(state.incidents)
    )
    services = {service.service_id.value for service in state.services}
    problems = [
        *_repeats("services", "serviceId", (service.service_id for service in state.services)),
        *_repeats("incidents", "id", (incident.id for incident in incidents)),
    ]
    for place, incident in enumerate(incidents):
        if (name := incident.service_id.value) not in services:
            hint = "" if problems else f" ({wire.suggestion(name, services)})"
            problems.append((f"incidents[{place}].serviceId", f"{name!r} is not in services{hint}"))
    if problems:
        raise InvalidInputError(problems)
    return attrs.evolve(state, incidents=incidents)


def _repeats(section: str, field: str, values: Iterable[object]) -> Iterator[tuple[str, str]]:
    first: dict[object, int] = {}
    for place, value in enumerate(values):
        if first.setdefault(value, place) != place:
            yield f"{section}[{place}].{field}", f"'{value}' repeats {section}[{first[value]}]"
