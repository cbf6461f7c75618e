"""Which of an operation's responses a request gets, and in which media type."""

import fnmatch
import functools
import re
from typing import Any

from opsim.replies import RefusalError
from opsim.standin import bodies
from opsim.standin.openapi.document import Document, Node, UnusableError, members
from opsim.standin.openapi.responses import Response
from opsim.standin.openapi.schemas import Schemas

_PREFERRED = re.compile(r"""(?:^|[,;\s])code\s*=\s*"?([^\s,;"]*)""", re.IGNORECASE)
_QUALITY = re.compile(r";\s*q\s*=\s*([01](\.[0-9]*)?)", re.IGNORECASE)
_STATUS = re.compile(r"[2-5]([0-9][0-9]|XX)")
_SAYS_ERROR = re.compile(r"error|fail|unexpected|problem|exception", re.IGNORECASE)
_SAYS_SUCCESS = re.compile(r"(?<!un)success|\bok\b", re.IGNORECASE)


class Responses:
    def __init__(self, document: Document, schemas: Schemas, responses: Any) -> None:
        self._document, self._schemas = document, schemas
        listed = {key.upper(): v for key, v in document.mapping(responses, "responses").items()}
        self._listed = {k: v for k, v in listed.items() if k == "DEFAULT" or _STATUS.fullmatch(k)}
        self.choose = functools.lru_cache(maxsize=32)(self._choose)
        self._response = functools.cache(self._make_response)

    @staticmethod
    def preferred(prefer: str) -> str | None:
        """The `404` of `Prefer: code=404`."""
        return found[1] if prefer and (found := _PREFERRED.search(prefer)) else None

    def error(self, status: int) -> Response | None:
        key = self._key_for(status)
        # Where `default` is the success, it says nothing of errors.
        if key is None or (key == "DEFAULT" and key == self._usual_key()):
            return None
        return self._writable(status, key, "")

    def _choose(self, prefer: str = "", accept: str = "") -> Response:
        status, key = self._status(prefer)
        if response := self._writable(status, key, accept):
            return response
        media_types = " or ".join(members(self._node(key), "content"))
        raise UnusableError(
            f"opsim cannot write {media_types} from a schema; "
            "give the response an example that is a string"
        )

    def _writable(self, status: int, key: str, accept: str) -> Response | None:
        content = {} if status in (204, 205, 304) else members(self._node(key), "content")
        media_types = sorted(content, key=functools.partial(_rank, accept)) or [""]
        responses = (self._response(status, key, media_type) for media_type in media_types)
        return next((response for response in responses if response.can_be_written), None)

    def _node(self, key: str) -> Node:
        return self._document.mapping(self._listed.get(key), f"the response {key}")

    def _make_response(self, status: int, key: str, media_type: str) -> Response:
        return Response(self._document, self._schemas, status, self._node(key), media_type)

    def _usual_key(self) -> str:
        """The key of the usual response: the lowest success or redirect, `default`, or an error."""
        # These sort after every redirect. A 304 answers only a conditional request.
        sort_as = {"DEFAULT": "3Y", "304": "3Z"}
        key = min(self._listed, key=lambda key: sort_as.get(key, key), default="200")
        return "200" if key == "DEFAULT" and self._is_error(self._node(key)) else key

    def _is_error(self, response: Node) -> bool:
        """Whether its description or its schema's name calls it an error."""
        schemas = (members(media, "schema") for media in members(response, "content").values())
        names = [str(schema.get("$ref")).rpartition("/")[2] for schema in schemas]
        words = " ".join([str(response.get("description")), *names])
        return bool(_SAYS_ERROR.search(words)) and not _SAYS_SUCCESS.search(words)

    def _key_for(self, status: int) -> str | None:
        keys = (str(status), f"{status // 100}XX", "DEFAULT")
        return next((key for key in keys if key in self._listed), None)

    def _status(self, prefer: str) -> tuple[int, str]:
        if (code := self.preferred(prefer)) is None:
            usual = self._usual_key()
            return {"DEFAULT": 200, "3XX": 302}.get(usual) or int(usual.replace("X", "0")), usual
        if _STATUS.fullmatch(code) and code.isdecimal() and (key := self._key_for(int(code))):
            return int(code), key
        documented = ", ".join(self._listed).replace("DEFAULT", "default")
        message = f"Prefer asks for the code {code[:20]!r}, but the operation has {documented}"
        raise RefusalError(400, "invalid_input", message)


def _rank(accept: str, media_type: str) -> tuple[float, int, bool]:
    """A sort key: the quality of the narrowest Accept range that matches, then its position."""
    ranges = accept.split(",")
    bare, is_not_json = bodies.bare_type(media_type), not bodies.is_json(media_type)
    fitting = [each for each in ranges if fnmatch.fnmatchcase(bare, bodies.bare_type(each))]
    if not fitting:
        return 0, -1, is_not_json  # not asked for, which is still better than refused
    narrowest = min(fitting, key=lambda each: each.count("*"))
    quality = _QUALITY.search(narrowest)
    position = ranges.index(narrowest) + len(ranges) * narrowest.count("*")
    return -float(quality[1]) if quality else -1, position, is_not_json
