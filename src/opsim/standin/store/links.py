"""Points a resource's links to its own API at the stand-in, since clients follow them."""

import re
from typing import Any

from opsim.standin.messages import Reply
from opsim.standin.store.calls import Call

_LINK_NAME = re.compile(r"(ur[li]|href|self|link|location)s?$", re.IGNORECASE)
_ORIGIN = re.compile(r"https?://([^/:?#]+)(:\d+)?(?=/)", re.IGNORECASE)


def write_with_local_links(call: Call, value: Any) -> Reply:
    """Links are rewritten in the reply and not in the store, since a state outlives a port."""
    response = call.accepted.response
    reply = response.write(value)
    if any(f"://{host}".encode() in reply.body for host in call.match.hosts):
        return response.write(_with_local_links(call, value))
    return reply


def _with_local_links(call: Call, value: Any, *, is_link: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            name: _with_local_links(call, member, is_link=is_link or bool(_LINK_NAME.search(name)))
            for name, member in value.items()
        }
    if isinstance(value, list):
        return [_with_local_links(call, each, is_link=is_link) for each in value]
    origin = _ORIGIN.match(value) if is_link and isinstance(value, str) else None
    if origin and origin[1].lower() in call.match.hosts:
        return f"{call.url.origin()}{value[origin.end() :]}"
    return value
