"""Swagger 2.0's operations and servers, as OpenAPI 3 writes them."""

import contextlib
from typing import Any

from opsim.standin.bodies import FORM, MULTIPART, bare_type, is_json
from opsim.standin.openapi.document import Document, Node, UnusableError, items, members

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_NOT_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue")


def servers(root: Node) -> list[Node]:
    return [{"url": f"//{root.get('host') or ''}/{str(root.get('basePath') or '').strip('/')}"}]


def upgraded(document: Document, operation: Node) -> Node:
    """The operation in OpenAPI 3 form. Its parameters must be resolved. Schemas are not changed."""
    consumes, produces = (
        [str(kind) for kind in items(operation if name in operation else document.root, name)]
        for name in ("consumes", "produces")
    )
    by_place: dict[str, list[Node]] = {"body": [], "formdata": [], "": []}
    for parameter in operation["parameters"]:
        by_place.get(str(parameter.get("in")).lower(), by_place[""]).append(parameter)
    result = operation | {"parameters": [_parameter(each) for each in by_place[""]]}
    if by_place["body"]:
        body = by_place["body"][-1]
        media = {"schema": body.get("schema", True)}
        content = dict.fromkeys(consumes or ["application/json", "*/*"], media)
        result["requestBody"] = {"required": body.get("required"), "content": content}
    elif by_place["formdata"]:
        result["requestBody"] = _form(by_place["formdata"], consumes)
    responses = result["responses"] = dict(document.mapping(result.get("responses"), "responses"))
    for key, response in responses.items():
        with contextlib.suppress(UnusableError):  # reported if that response is asked for
            responses[key] = _response(document, document.mapping(response, key), produces)
    return result


def _schema(parameter: Node) -> Any:
    own = {keyword: value for keyword, value in parameter.items() if keyword not in _NOT_SCHEMA}
    if "x-example" in own:
        own["example"] = own["x-example"]
    return parameter.get("schema", own)


def _style(parameter: Node) -> Node:
    how = str(parameter.get("collectionFormat"))
    explodes = how == "multi" or members(parameter, "items").get("type") == "file"
    return {"explode": explodes} | ({"style": _STYLES[how]} if how in _STYLES else {})


def _parameter(parameter: Node) -> Node:
    return parameter | {"schema": _schema(parameter)} | _style(parameter)


def _form(fields: list[Node], consumes: list[str]) -> Node:
    named = {str(field.get("name")): field for field in fields}
    required = [name for name, field in named.items() if _is_required(field)]

    def media(kind: str) -> Node:
        properties = {name: _field(field, kind) for name, field in named.items()}
        return {
            "schema": {"type": "object", "properties": properties, "required": required},
            "encoding": {name: _style(field) for name, field in named.items()},
        }

    has_form = any(bare_type(kind) in (FORM, MULTIPART) for kind in consumes)
    kinds = consumes if has_form else [FORM, MULTIPART, *consumes]
    return {"required": bool(required), "content": {kind: media(kind) for kind in kinds}}


def _is_required(field: Node) -> bool:
    """Credentials may be missing. Slack documents a form field, but sends a bearer token."""
    is_credential = field.get("name") == "token" and "auth" in str(field.get("description")).lower()
    return field.get("required") is True and not is_credential


def _field(field: Node, kind: str) -> Any:
    schema = _schema(field)
    if is_json(kind) and isinstance(schema, dict) and schema.get("type") in ("string", "number"):
        # The type is that of a form's text. In JSON, Slack's `blocks` is a list and `ts` a string.
        return {keyword: value for keyword, value in schema.items() if keyword != "type"}
    return {"anyOf": [schema, {"const": ""}]} if field.get("allowEmptyValue") is True else schema


def _response(document: Document, response: Node, produces: list[str]) -> Node:
    content: dict[str, Node] = {}
    schema = {"schema": response["schema"]} if "schema" in response else {}
    if schema:
        content = {kind: dict(schema) for kind in produces or ["*/*"]}
    for kind, example in members(response, "examples").items():
        if "/" in kind:
            content.pop("*/*", None)
            for each in [k for k in content if bare_type(k) == bare_type(kind)] or [kind]:
                content[each] = schema | {"example": example}
    headers = {
        name: {"schema": _schema(document.mapping(header, f"the header {name}"))}
        for name, header in members(response, "headers").items()
    }
    return response | {"content": content, "headers": headers}
