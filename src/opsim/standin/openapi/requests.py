"""Reads a request's parameters and body, and validates them against its operation."""

import contextlib
import fnmatch
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

import attrs
import jsonschema_rs as rs
import orjson
from aiohttp import web

from opsim.replies import RefusalError
from opsim.standin.bodies import FORM, bare_type, is_json
from opsim.standin.openapi import sequences
from opsim.standin.openapi.document import Document, Node, members, schema_of
from opsim.standin.openapi.forms import MULTIPART, Reader, delimiter_of, group_fields, parts_of
from opsim.standin.openapi.parameters import ABSENT, DEFAULT_STYLES, Parameter
from opsim.standin.openapi.problems import MAX_PROBLEMS, problems_of
from opsim.standin.openapi.schemas import Schemas, Use
from opsim_contracts.constraints import quote

# Some documents list their credential among the parameters, and not as a security scheme.
_API_KEY = re.compile(r"(x-)?(api[-_]?key|(api|access|auth)[-_]?token)", re.IGNORECASE)
SLACK = "slack.com"
"""Its SDKs send a POST where it documents a GET, and JSON where it documents a form."""


@attrs.frozen
class Values:
    """What a request says, in the types that its schemas give."""

    path: dict[str, Any]
    query: dict[str, Any]
    """Only the documented parameters."""
    body: Any
    """None unless it is JSON or a form."""


@attrs.frozen
class _Body:
    validator: rs.Validator
    reader: Reader
    delimiters: dict[str, str | None]


class RequestRules:
    def __init__(
        self,
        document: Document,
        schemas: Schemas,
        method: str,
        operation: Node,
        hosts: Collection[str],
    ) -> None:
        self._document, self._schemas, self._method = document, schemas, method
        self._parameters = [
            Parameter(document, schemas, each)
            for each in operation["parameters"]
            if (place := str(each.get("in")).lower()) in DEFAULT_STYLES
            and not self._is_exempt(place, str(each.get("name")))
        ]
        self._in_query = {each.name for each in self._parameters if each.place == "query"}
        body = document.mapping(operation.get("requestBody"), "requestBody")
        self._body_required = body.get("required") is True
        self._content = {
            bare_type(media_type): v for media_type, v in members(body, "content").items()
        }
        self._is_aws_query = {"Action", "Version"} <= self._in_query
        """AWS's SDKs send as a form what its documents describe as a query or as XML."""
        self._json_is_form = SLACK in hosts and not any(map(is_json, self._content))
        self._body = functools.cache(self._compile_body)

    def check(self, request: web.Request, path_values: Mapping[str, str], body: bytes) -> Values:
        """Raises RefusalError. The path's values are still escaped."""
        given = list(self._read_parameters(request, path_values, body))
        problems = [problem for parameter, value in given for problem in parameter.problems(value)]
        value, in_body = self._read_body(request, body)
        if problems := problems + in_body:
            raise RefusalError(400, "invalid_input", "; ".join(problems[:MAX_PROBLEMS]))
        return _values(given, value)

    def read(self, request: web.Request, path_values: Mapping[str, str], body: bytes) -> Values:
        """Whatever can be read, valid or not."""
        try:
            value = self._read_body(request, body)[0]
        except RefusalError:
            value = None
        return _values(list(self._read_parameters(request, path_values, body)), value)

    def _read_parameters(
        self, request: web.Request, path_values: Mapping[str, str], body: bytes
    ) -> Iterator[tuple[Parameter, Any]]:
        raw_query = request.rel_url.raw_query_string
        pairs = list(request.query.items()) if raw_query else []
        if self._is_aws_query or (request.method, self._method) == ("POST", "GET"):
            pairs += _pairs(self._as_documented(request, body)[1])
        query = group_fields(pairs, self._in_query) if self._in_query else {}
        for parameter in self._parameters:
            name = parameter.name
            if name == "token" and parameter.place != "path" and "Authorization" in request.headers:
                continue  # Slack documents this parameter, but its SDKs send a bearer token
            if parameter.place == "query":
                yield parameter, parameter.in_fields(query, raw_query)
            elif parameter.place == "querystring":
                yield parameter, parameter.in_whole_query(pairs, raw_query)
            elif parameter.place == "header":
                yield parameter, parameter.in_header(request.headers.getall(name, []))
            elif parameter.place == "cookie":
                yield parameter, parameter.in_fields({k: [v] for k, v in request.cookies.items()})
            elif name in path_values:
                yield parameter, parameter.in_path(path_values[name])

    def _as_documented(self, request: web.Request, body: bytes) -> tuple[str, bytes]:
        """The body's type and bytes, with JSON converted to a form where Slack documents one."""
        content_type = request.headers.get("Content-Type", "")
        if self._json_is_form and is_json(content_type):
            with contextlib.suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
                if isinstance(value := orjson.loads(body or b"{}"), dict):
                    fields = {
                        name: each if isinstance(each, str) else orjson.dumps(each)
                        for name, each in value.items()
                        if each is not None
                    }
                    return FORM, urlencode(fields).encode()
        return content_type, body

    def _read_body(self, request: web.Request, body: bytes) -> tuple[Any, list[str]]:
        """Its value, and its problems."""
        if not self._content:
            return None, []
        content_type, body = self._as_documented(request, body)
        media_type = bare_type(content_type)
        if self._is_aws_query and media_type == FORM and media_type not in self._content:
            return None, []
        if media_type.startswith("application/x-amz-json") and media_type not in self._content:
            media_type = "application/json"
        # A form with no fields has no bytes, and is a body all the same.
        if not body and not (media_type == FORM and media_type in self._content):
            return None, self._missing_body() if self._body_required else []
        ranges = (each for each in self._content if fnmatch.fnmatchcase(media_type or "/", each))
        documented = (
            media_type if media_type in self._content else max(ranges, key=len, default=None)
        )
        if documented is None:
            wanted = " or ".join(self._content)
            message = f"Content-Type must be {wanted}, not {quote(media_type or 'missing')}"
            raise RefusalError.of_status(415, message)
        is_sequence = sequences.is_sequence(media_type) and media_type != sequences.EVENTS
        if not (media_type in (FORM, MULTIPART) or is_json(media_type) or is_sequence):
            return None, []
        rules = self._body(documented)
        types = rules.reader.types
        try:
            if is_sequence:
                if "array" not in types:
                    return None, []
                value: Any = sequences.read(body, media_type)
            elif is_json(media_type):
                value = orjson.loads(body)
            elif "object" not in types and types & {"string", "array"}:
                return None, []  # the document describes the bytes, and no fields
            elif media_type == FORM:
                fields = group_fields(_pairs(body), rules.reader.declared)
                value = rules.reader.read_fields(fields, rules.delimiters)
            elif (parts := parts_of(body, content_type)) is None:
                return None, ["the body has no parts between the boundaries that its type names"]
            else:
                value = rules.reader.read_parts(parts, rules.delimiters)
        except orjson.JSONDecodeError as error:
            return None, [f"the body is not valid JSON: {error}"]
        return value, problems_of(rules.validator, value, "body")

    def _missing_body(self) -> list[str]:
        """A client with no fields to send may send no form at all, so name the missing fields."""
        media_type = next((each for each in (FORM, MULTIPART) if each in self._content), None)
        if media_type is None or "object" not in self._body(media_type).reader.types:
            return ["the body is required"]
        return ["the body is required", *problems_of(self._body(media_type).validator, {}, "body")]

    def _compile_body(self, media_type: str) -> _Body:
        media = self._document.mapping(self._content[media_type], f"the content {media_type}")
        schema, encodings = schema_of(media, True), members(media, "encoding")
        return _Body(
            self._schemas.validator(schema, Use.REQUEST),
            Reader(self._document, [schema], self._schemas),
            {name: delimiter_of(members(encodings, name), "form") for name in encodings},
        )

    def _is_exempt(self, place: str, name: str) -> bool:
        """Credentials may be missing or made up. The standard ignores three headers too."""
        if place == "header" and name.lower() in ("accept", "content-type", "authorization"):
            return True
        if place != "path" and _API_KEY.fullmatch(name):
            return True
        return (place, name.lower()) in self._document.credentials


def _pairs(form: bytes) -> list[tuple[str, str]]:
    return parse_qsl(form.decode(errors="replace"), keep_blank_values=True)


def _values(given: list[tuple[Parameter, Any]], body: Any) -> Values:
    values = Values({}, {}, body)
    for parameter, value in given:
        if parameter.place == "querystring" and isinstance(value, dict):
            values.query.update(value)
        elif parameter.place in ("path", "query") and value is not ABSENT:
            (values.path if parameter.place == "path" else values.query)[parameter.name] = value
    return values
