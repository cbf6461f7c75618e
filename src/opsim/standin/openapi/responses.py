"""Makes the replies that an operation documents."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import attrs
from multidict import CIMultiDict

from opsim.documents import parse_json
from opsim.replies import RefusalError
from opsim.standin import bodies
from opsim.standin.messages import Reply
from opsim.standin.openapi.document import Document, Node, UnusableError, items, members
from opsim.standin.openapi.schemas import Schemas, Use

Answer = Reply | Callable[[str], Reply]
"""A fixed reply, or what generates one from a seed."""

_PREFERRED = re.compile(r"""(?:^|[,;\s])code\s*=\s*"?([^\s,;"]*)""", re.IGNORECASE)
_STATUS = re.compile(r"[2-5]([0-9][0-9]|XX)")
_FRAMING = ("content-type", "content-length", "content-encoding")


class Responses:
    def __init__(self, document: Document, schemas: Schemas, responses: Any) -> None:
        self._document, self._schemas = document, schemas
        listed = {key.upper(): v for key, v in document.mapping(responses, "responses").items()}
        self._listed = {k: v for k, v in listed.items() if k == "DEFAULT" or _STATUS.fullmatch(k)}
        self.choose = functools.lru_cache(maxsize=32)(self._choose)
        self._answer = functools.cache(self._prepare)

    def _choose(self, prefer: str, accept: str) -> Answer:
        status, key = self._status(prefer)
        response = self._document.mapping(self._listed.get(key), f"the response {key}")
        content = {} if status in (204, 205, 304) else members(response, "content")
        asked = [bodies.bare_type(kind) for kind in accept.split(",")]

        def rank(kind: str) -> tuple[int, bool]:
            bare = bodies.bare_type(kind)
            return asked.index(bare) if bare in asked else len(asked), not bodies.is_json(kind)

        for kind in sorted(content, key=rank) or [""]:
            if answer := self._answer(status, key, kind):
                return answer
        raise UnusableError(
            f"opsim cannot write {' or '.join(content)} from a schema; "
            "give the response an example that is a string"
        )

    def _status(self, prefer: str) -> tuple[int, str]:
        if not (preferred := _PREFERRED.search(prefer)):
            # A success; or else `default`, which then is the success; or else the lowest.
            key = min(self._listed, key=lambda k: "2Y" if k == "DEFAULT" else k, default="200")
            return 200 if key == "DEFAULT" else int(key.replace("X", "0")), key
        code = preferred[1]
        if _STATUS.fullmatch(code) and code.isdecimal():
            for key in (code, f"{code[0]}XX", "DEFAULT"):
                if key in self._listed:
                    return int(code), key
        documented = ", ".join(self._listed).replace("DEFAULT", "default")
        message = f"Prefer asks for the code {code[:20]!r}, but the operation has {documented}"
        raise RefusalError(400, "invalid_input", message)

    def _prepare(self, status: int, key: str, kind: str) -> Answer | None:
        """None if the body cannot be written as this media type."""
        response = self._document.mapping(self._listed.get(key), key)
        reply = Reply.from_output({"status": status, "headers": dict(self._headers(response))})
        if not kind:
            return reply
        media = self._document.mapping(members(response, "content")[kind], f"the content {kind}")
        parts = list(self._document.in_place(media.get("schema"), "allOf"))
        types = [part["type"] for part in parts if "type" in part]
        is_file = any(part.get("format") == "binary" for part in parts)
        if "*" in kind:
            kind = "text/plain" if kind.startswith("text/") else "application/json"
            kind = "application/octet-stream" if is_file else kind
        is_lines = bodies.bare_type(kind).endswith(("jsonl", "ndjson", "jsonlines"))
        is_lines &= "string" not in types and "schema" in media
        is_json, is_form = bodies.is_json(kind), bodies.bare_type(kind) == bodies.FORM
        headers = CIMultiDict(reply.headers)
        headers.update(Reply.from_output({"headers": {"Content-Type": kind}}).headers)
        reply = attrs.evolve(reply, headers=headers)

        def written(value: Any) -> Reply:
            if is_lines and not isinstance(value, str):
                rows = value if isinstance(value, list) else [value]
                return Reply(status, headers, b"".join(bodies.to_json(r) + b"\n" for r in rows))
            body = bodies.to_json(value) if is_json else bodies.encode(value, kind)
            return Reply(status, headers, body)

        is_record = any("properties" in part for part in parts) or "object" in types
        if not (is_json or is_form) and (is_record or "array" in types):
            # XML or CSV, say. Its example is the text itself, which no schema can judge.
            texts = (each for each in self._examples(media) if isinstance(each, str))
            if (example := next(map(written, texts), None)) or not is_lines:
                return example
        for example in self._fitting(media, is_json=is_json):
            return written(example)
        if "schema" not in media:
            return written({}) if is_json else reply
        generate = self._schemas.generator(media["schema"])
        return lambda seed: written(generate(seed))

    def _headers(self, response: Node) -> Iterator[tuple[str, Any]]:
        """Only the required ones: a client would act on a made-up Link or Retry-After."""
        for name, header in members(response, "headers").items():
            header = self._document.mapping(header, f"the header {name}")
            if header.get("required") is True and name.lower() not in _FRAMING:
                for value in self._fitting(header, is_json=False):  # noqa: B007
                    break
                else:
                    schema = header.get("schema", {"type": "string"})
                    value = self._schemas.generator(schema)(name)
                yield name, ",".join(map(str, value)) if isinstance(value, list) else value

    def _fitting(self, holder: Node, *, is_json: bool) -> Iterator[Any]:
        if not (examples := list(self._examples(holder))):
            return
        validator = self._schemas.validator(holder.get("schema", True), Use.EXAMPLE)
        for example in examples:
            forms = [example]
            if is_json and isinstance(example, str) and example.lstrip().startswith(("{", "[")):
                with contextlib.suppress(ValueError):  # JSON that was pasted in as text
                    forms.insert(0, parse_json(example))
            yield from filter(validator.is_valid, forms)

    def _examples(self, holder: Node) -> Iterator[Any]:
        if "example" in holder:
            yield holder["example"]
        for example in members(holder, "examples").values():
            with contextlib.suppress(UnusableError):  # a lost example need not lose the operation
                if "value" in (example := self._document.mapping(example, "an example")):
                    yield example["value"]
        for schema in self._document.in_place(holder.get("schema")):
            yield from [schema["example"]] if "example" in schema else items(schema, "examples")
