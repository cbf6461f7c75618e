"""Converts the state to JSON values and back, for the admin API, state files and the sandbox."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from opsim.documents import as_mapping, too_deep
from opsim.json_text import dump_json
from opsim.standin.bodies import as_text
from opsim.standin.infer import (
    ASIDE,
    Collection,
    Collections,
    Record,
    as_type,
    get_in,
    without_aside,
)
from opsim.standin.store import memory as limits
from opsim.standin.store.memory import Memory, Place, Resource, Status, join_path
from opsim_contracts.constraints import quote

_STATUSES = {"deleted": Status.DELETED, "assumed": Status.ASSUMED}


def dump(memory: Memory) -> dict[str, Any]:
    whole: dict[str, Any] = {"collections": {}}
    for place in memory:
        part = whole
        if place.tenant:
            part = whole.setdefault("tenants", {}).setdefault(place.tenant, {"collections": {}})
        for key, resource in memory.at(place).items():
            if resource.status is not Status.DELETED:
                part["collections"].setdefault(place.path, {})[key] = resource.record
            if resource.status is not Status.LISTED:
                keys_by_path = part.setdefault(resource.status.name.lower(), {})
                keys_by_path.setdefault(place.path, []).append(key)
    return whole | ({"forgotten": memory.forgotten} if memory.forgotten else {})


def load(collections: Collections, values: Any) -> Memory:
    """Raises ValueError."""
    if too_deep(values):
        raise ValueError("the state is nested too deeply")
    whole = _with_parts(values, "the state", "collections", *_STATUSES, "tenants", "forgotten")
    memory = Memory()
    _load_tenant(collections, memory, "", whole)
    for tenant, given in as_mapping(whole.get("tenants"), "tenants").items():
        part = _with_parts(given, f"the tenant {quote(tenant)}", "collections", *_STATUSES)
        _load_tenant(collections, memory, str(tenant), part)
    if memory.forgotten:
        raise ValueError(
            f"the state is too large: a stand-in holds {limits.MAX_RESOURCES:,} resources "
            f"and {limits.MAX_BYTES // 2**20} MiB"
        )
    return memory


def _load_tenant(collections: Collections, memory: Memory, tenant: str, part: Any) -> None:
    for path, given in as_mapping(part.get("collections"), "collections").items():
        collection, place, from_path = _locate(collections, tenant, path)
        for key, record in _records(collection, place, from_path, given):
            memory.put(place, key, Resource(dump_json(record), aliases=collection.aliases(record)))
    for section, status in _STATUSES.items():
        for path, keys in as_mapping(part.get(section), section).items():
            collection, place, from_path = _locate(collections, tenant, path)
            if not isinstance(keys, list):
                raise ValueError(f"{section} must list the ids at {quote(path)}, not {quote(keys)}")
            for key in map(as_text, keys):
                if (resource := memory.at(place).get(key)) is None:
                    record = collection.assumed_record(key, from_path, f"{place.path}/{key}")
                    resource = Resource(dump_json(record))
                memory.put(place, key, resource._replace(status=status))


def _with_parts(value: Any, what: str, *names: str) -> dict[str, Any]:
    """A mapping that may have only these keys."""
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a mapping, not {quote(value)}")
    if unknown := [name for name in value if name not in names]:
        raise ValueError(f"{what} has no part {quote(unknown[0])}; it has {', '.join(names)}")
    return value


def _locate(collections: Collections, tenant: str, path: Any) -> tuple[Collection, Place, Record]:
    """The collection at a path, where it is stored, and the fields that the path fills."""
    segments = [unquote(each) for each in collections.template(str(path)).segments]
    if (role := collections.role_at(segments)) is None:
        nearest = collections.nearest_path(str(path))
        raise ValueError(
            f"the document has no collection at {quote(path)}; the nearest is {nearest}"
        )
    return role.collection, Place(tenant, join_path(segments)), role.fields_from_path(segments)


def _records(
    collection: Collection, place: Place, from_path: Record, given: Any
) -> Iterator[tuple[str, Record]]:
    if not isinstance(given, dict | list):
        raise ValueError(f"{place.path} must be a list, or a mapping by id, not {quote(given)}")
    seen = set()
    for name, value in given.items() if isinstance(given, dict) else enumerate(given):
        label, seed = f"{place.path}[{quote(name)}]", f"{place.path}/{name}"
        if not isinstance(value, dict) or not isinstance(value.get(ASIDE, {}), dict):
            raise ValueError(f"{label} must be a mapping, not {quote(value)}")
        try:
            dump_json(value)
        except TypeError as error:
            raise ValueError(f"{label} is not JSON: {error}") from None
        own_id = get_in(value, collection.key_path) if collection.key_path else None
        if isinstance(given, dict):
            key = as_text(name)
        else:
            key = collection.fresh_key(seed) if own_id is None else as_text(own_id)
        could_hold_key = as_type(collection.shape.at(collection.key_path), key) is not None
        has_other_id = own_id is not None and as_text(own_id) != key
        if has_other_id and collection.has_create and could_hold_key:
            raise ValueError(f"{label} says that its id is {quote(own_id)}")
        if key in seen:
            raise ValueError(f"{place.path} has the id {quote(key)} twice")
        seen.add(key)
        yield key, _completed(collection, key, from_path, value, label, seed)


def _completed(
    collection: Collection, key: str, from_path: Record, value: Record, label: str, seed: str
) -> Record:
    """A valid record is loaded as it is. An incomplete one gets its missing fields."""
    has_key = not collection.key_path or get_in(value, collection.key_path) is not None
    if has_key and collection.shape.fits(without_aside(value)):
        return value
    record = collection.new_record(key, from_path, value, seed)
    for name, wanted in without_aside(value).items():
        field = collection.shape.find_field(name) or name
        if field not in record and not collection.shape.find_field(name):
            raise ValueError(f"{label} has {quote(name)}, which the document does not give it")
        if not _contains(record.get(field), wanted):
            raise ValueError(f"{label}.{name} does not fit the document's schema")
    return record


def _contains(value: Any, wanted: Any) -> bool:
    """Whether all of `wanted` is in the value, if only as text. Objects may have more fields."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(_contains(value.get(name), each) for name, each in wanted.items())
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(_contains, value, wanted))
    return as_text(value) == as_text(wanted)
