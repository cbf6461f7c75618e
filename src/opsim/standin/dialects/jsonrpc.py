"""JSON-RPC, and MCP on top of it: an operation is named by its method, or by its tool."""

import contextlib
import re
from typing import Any

import attrs
from aiohttp import web

from opsim.documents import parse_json
from opsim.json_text import dump_json
from opsim.model import Basis, Kind
from opsim.standin.dialects.dialect import (
    Dialect,
    Reading,
    is_batch,
    json_objects,
    kind_by_name,
    objects_in,
)
from opsim.standin.messages import Reply
from opsim.wire.http import Message, RefusalError

_INTERNAL_ERROR = -32603
_TOOL_CALL = "tools/call"
_DOCUMENTED_READS = re.compile(
    # By MCP's specification.
    r"initialize|ping|server/discover|notifications/.*|completion/complete|logging/setLevel"
    r"|(tools|prompts|resources|resources/templates|tasks)/(list|get|read|result|(un)?subscribe)"
    # By Ethereum's.
    r"|eth_(get\w+|call|estimateGas|chainId|blockNumber|gasPrice|feeHistory)|(net|web3)_\w+"
)
_EVENT_DATA = re.compile(r"^(data: ?)(\{.*?)(\r?)$", re.MULTILINE)


class JsonRpc(Dialect):
    has_soft_errors = True

    def read(self, request: web.Request, body: bytes) -> Reading | None:
        calls = json_objects(body) if b'"jsonrpc"' in body else []
        if not calls or not all("jsonrpc" in c and isinstance(c.get("method"), str) for c in calls):
            return None
        reading = Reading.of_batch(self, map(_name_and_kind, calls))
        if calls[0]["method"] == _TOOL_CALL:
            return attrs.evolve(reading, aliases=(*reading.aliases, _TOOL_CALL))
        return reading

    def error(self, request: web.Request, body: bytes, refusal: RefusalError) -> Reply:
        error = {"code": _INTERNAL_ERROR, "message": str(refusal)}
        answers = [{"jsonrpc": "2.0", "id": id_, "error": error} for id_ in _ids(body) or [None]]
        answer = answers if is_batch(body) else answers[0]
        return Reply.from_output({"status": refusal.status, "body": answer})

    def meaning(self, request: Message) -> Message:
        return {**request, "body": without_rpc_ids(request["body"])}

    def result(self, reply_body: Any) -> Any:
        results = [_payload(answer.get("result")) for answer in _answers(reply_body)]
        return results[0] if len(results) == 1 else results

    def has_failed(self, reply_body: Any) -> bool:
        def failed(answer: dict[str, Any]) -> bool:
            result = answer.get("result")
            is_tool_error = isinstance(result, dict) and result.get("isError") is True
            return is_tool_error or (result is None and answer.get("error") is not None)

        return bool(answers := _answers(reply_body)) and all(map(failed, answers))

    def addressed(self, reply: Reply, body: bytes) -> Reply:
        """With the request's own `id`, or for a batch with each of its ids."""
        ids = _ids(body)
        with contextlib.suppress(ValueError):  # a reply that is not JSON-RPC stays as it is
            plain = reply.decompressed()
            text = plain.body.decode()
            if ids and _EVENT_DATA.search(text):
                text = _EVENT_DATA.sub(lambda event: _event_with_id(event, ids[0]), text)
                return attrs.evolve(plain, body=text.encode())
            if ids and (answers := objects_in(parse_json(text))):
                answers += answers[-1:] * (len(ids) - len(answers))
                answers = [answer | {"id": id_} for answer, id_ in zip(answers, ids, strict=False)]
                value = answers if is_batch(body) else answers[0]
                return attrs.evolve(plain, body=dump_json(value))
        return reply


def without_rpc_ids(body: Any) -> Any:
    if isinstance(body, list):
        return [without_rpc_ids(call) if isinstance(call, dict) else call for call in body]
    if not (isinstance(body, dict) and "jsonrpc" in body):
        return body
    call = {name: value for name, value in body.items() if name != "id"}
    if isinstance(params := call.get("params"), dict):  # MCP keeps a token for progress there
        call["params"] = {name: value for name, value in params.items() if name != "_meta"}
    return call


def _name_and_kind(call: dict[str, Any]) -> tuple[str, Kind, Basis]:
    name, params = call["method"], call.get("params")
    if name == _TOOL_CALL and isinstance(params, dict) and isinstance(params.get("name"), str):
        name = params["name"]
    elif _DOCUMENTED_READS.fullmatch(name):
        return name, Kind.READ, Basis.DOCUMENTED
    return name, *kind_by_name(name)


def _ids(body: bytes) -> list[Any]:
    """The calls' ids. A notification has none, and gets no answer."""
    return [call["id"] for call in json_objects(body) if "id" in call]


def _event_with_id(event: re.Match[str], id_: Any) -> str:
    message = parse_json(event[2])
    if "method" in message:  # the server's own request or notification
        return event[0]
    return event[1] + dump_json(message | {"id": id_}).decode() + event[3]


def _answers(reply_body: Any) -> list[dict[str, Any]]:
    """The response objects in a JSON body, or in a stream of events."""
    if not isinstance(reply_body, str):
        return objects_in(reply_body)
    events = (json_objects(event[2].encode()) for event in _EVENT_DATA.finditer(reply_body))
    return [message for event in events for message in event if "method" not in message]


def _payload(result: Any) -> Any:
    """An MCP tool's result is structured, or else often JSON inside a text."""
    match result:
        case {"structuredContent": dict(content)}:
            return content
        case {"content": [{"text": str(text)}]}:
            return next(iter(json_objects(text.encode())), result)
    return result
