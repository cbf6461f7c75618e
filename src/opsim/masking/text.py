"""Finds the secrets in a text: under the name that it has, and under the names within it."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from opsim.masking.looks import Found, is_distinctive, looks_random, well_known
from opsim.masking.names import Sense, is_login, is_secret, sense_of, words_of
from opsim.masking.short_options import passwords_in_line

Judge = Callable[[str], Sense]
"""What a name says of its value."""

_QUOTED = (
    r'"""(?P<block>(?:[^"]|"(?!""))*+)"""|'
    r"""\\"(?P<a>.*?)\\"|"(?P<b>(?:[^"\\]|\\.)*+)"?|'(?P<c>[^']*+)'?"""
)
_NAME = r"(?P<name>[\w.%\[\]-]{1,64})"
# The ways in which a text names a value: a sign that gives each away, the name, and a bare value.
_NAMINGS = [
    (sign, re.compile(name, re.ASCII), re.compile(rf"{_QUOTED}|(?P<bare>{bare})"))
    for sign, name, bare in [
        ("=", rf"(?<![\w.%\[\]-]){_NAME}=(?!=)", r"""[^&\s;"'<>\\]*[^&\s;"'<>\\,)]"""),
        # Unquoted, it is a line of a settings file, and not `password = input()` in a program.
        (" =", rf"""(?<![\w.%\[\]-]){_NAME}["']? {{1,8}}=>? {{1,8}}""", r"[^\s(\[]++(?![^\r\n])"),
        (
            ":",
            rf"""(?<![\w.%\[\]-]){_NAME}(?:\\?["'] {{0,8}}: {{0,8}}|:(?=["'])|: {{1,8}})""",
            r"""[^\s"'\\{\[|>][^\s"'\\]*(?<![,)}.;])|\w""",
        ),
        # `-H X-Api-Key:abc` is a header, and `secret:db` part of a name in Redis or AWS.
        (":", rf"(?<![\w.:-])(?=\w+-|Authorization){_NAME}:(?=\w)", r"""[^\s"'\\]+"""),
        # As Go prints a struct or a map.
        ("{", r"(?:\{|(?<=\S) (?=[A-Z]))(?P<name>\w{1,64}):(?=\w)", r"""[^\s"'\\}]+"""),
        ("map[", r"[\[ ](?P<name>[\w-]{1,64}):\[?(?=\w)", r"""[^\s"'\\\]}]+"""),
        # As a failed subprocess prints its arguments.
        ("--", rf"""["']--{_NAME}["'], ?(?=["'](?!--))""", "(?!)"),
        ("PASSWORD '", r"\b(?P<name>PASSWORD) (?=')", "(?!)"),  # SQL
        ("(", rf"""\(b?["']{_NAME}["'], b?(?=["'][^"']*+["']\))""", "(?!)"),
        ("--", rf"(?<![\w-])--{_NAME} +(?!-)", r"""[^\s;&|"'<>)]+"""),
    ]
]
_TAGS = [
    re.compile(pattern, re.ASCII)
    for pattern in [
        r"<(?P<name>[\w.:-]{1,64})(?:\s[^<>]{0,256})?(?<!/)>(?:<!\[CDATA\[|\s*+)"
        r"(?P<value>[^<]+?)(?=</|\]\]>|\Z)",
        r"""<(?=[^<>]{0,512}?\s(?:name|key)=["'](?P<name>[^"'<>]{1,64})["'])"""
        r"""[^<>]{0,512}?\s(?:value|content)=(["'])(?P<value>.{0,8192}?)\2""",
        # A part of a multipart form, as it is or as Python prints bytes.
        r'; name="(?P<name>[^"<>]{1,64})"(?:\r\n\r\n|\\r\\n\\r\\n)(?P<value>(?:(?!\\r)[^\r])*+)',
    ]
]
# Prose and logs name a credential in endless ways, so there its look has to bear the name out.
_NEARBY = re.compile(
    r"(?<![\w-])(?P<name>(?i:[\w-]{0,32}(?:password|secret|token|api.?key)))"
    r"(?:\x1b\[0?m| is| provided)?[\s:=|]{1,16}(?P<value>[\w+/=.~-]{16,}+)"
)
_MENTION = re.compile(r"(?i)password|secret|token|key")
_PAIR = re.compile(r"[^\s:]+:(?!//)(\S+)")
_LOGIN = re.compile(
    r"""(?<!\S)(?:-[a-zA-Z]{0,3}u ?|--(?:proxy-)?user[ =])["']?([^\s:"'%]+):(?!//)([^\s"']*)"""
)
_TYPE = re.compile(r"(?:String|str|string|SecretStr)[!?]?|Optional\[\w+\]")
_REST_OF_HEADER = re.compile(r"""[^\r\n"'\\]*""")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot) +(?=\S)")
_ANY_SCHEME = re.compile(r"[A-Za-z][\w-]{1,19} +(?=\S)")
_CREDENTIAL = re.compile(r"""(?:[\w-]+=[^\s,]+, ?){0,20}[^\s,"'\\]+""")
_COOKIE = re.compile(r"""(?:^|; *)([^=;\s]+)="?([^;"\s]*)""")
_PLAIN = re.compile(r"[A-Za-z_/-]{1,15}|\d{1,4}")
_SESSION_COOKIE = re.compile(r"(?i)sess|sid$|auth|token")
# What a shell or a template fills in is no secret yet, and a replay line needs it.
_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]*$|\$\d$|\$[{(]|\{\{")
_LONG = 300
_LINE_END = re.compile(r"\r?$", re.MULTILINE)


def secrets_in(text: str, name: str, sense: Sense, judge: Judge) -> tuple[Found, ...]:
    """Where `text`, which stands under `name`, holds secrets. They may overlap."""
    # Headers and paths come again and again.
    return (_recently_found if len(text) < 300 else _found)(text, name, sense, judge)


def _found(text: str, name: str, sense: Sense, judge: Judge) -> tuple[Found, ...]:
    if sense and (found := _whole(text, name, sense)):
        return tuple(found)
    found = [*well_known(text), *_named(text, judge), *passwords_in_line(text)]
    return tuple(f for f in found if f.secret != "***" and not _VARIABLE.match(f.secret))


_recently_found = functools.lru_cache(maxsize=4096)(_found)


def _whole(value: str, name: str, sense: Sense, at: int = 0) -> list[Found]:
    """The secret that `value` is, or those of a header that has more to it."""
    if sense is Sense.SURE and _is(name, "cookie"):
        if "=" not in value:
            return _whole(value, "", Sense.MAYBE, at)
        return list(_cookies(value, _is(name, "set_cookie"), at))
    if is_login(name) and (pair := _PAIR.fullmatch(value)):
        return [Found(at + pair.start(1), at + pair.end(1), pair[1], guessable=True)]
    if is_login(name) and (scheme := _ANY_SCHEME.match(value)):
        return _whole(value[scheme.end() :], "", Sense.MAYBE, at + scheme.end())
    if not is_secret(sense, value) or (_is(name, "pwd") and value.startswith("/")):  # $PWD
        return []
    schemes = _ANY_SCHEME if _is(name, "authorization") else _SCHEME
    kept = found[0] if sense is Sense.SURE and (found := schemes.match(value)) else ""
    guessable = sense is Sense.PASSWORD or kept.lower().startswith("basic")
    return [Found(at + len(kept), at + len(value), value[len(kept) :], guessable)]


def _is(name: str, last_words: str) -> bool:
    return words_of(name).endswith(last_words)


def _cookies(header: str, is_set: bool, at: int) -> Iterator[Found]:
    """A session may go by any name. Only a plain word that a reply sets must replay as it is."""
    for cookie in itertools.islice(_COOKIE.finditer(header), 1 if is_set else None):
        name, value = cookie.groups()
        is_sure = bool(sense_of(name) or _SESSION_COOKIE.search(name)) and value != "deleted"
        if is_secret(Sense.SURE, value) and (is_sure or not (is_set and _PLAIN.fullmatch(value))):
            found = Found(at + cookie.start(2), at + cookie.end(2), unquote(value))
            yield found._replace(elsewhere=is_sure or looks_random(value))


def _named(text: str, judge: Judge) -> Iterator[Found]:
    for sign, names, values in _NAMINGS:
        done = dict.fromkeys(Sense, 0)
        for named in names.finditer(text) if sign in text else ():
            sense = judge(name := unquote(named["name"]))
            if not sense or named.start() < done[sense]:
                continue
            if match := values.match(text, named.end()):
                start, end = _span(text, sign, name, sense, match)
                found = _whole(text[start:end], name, sense, start)
                is_encoded = sign == "=" and match["bare"]
                yield from (
                    f._replace(secret=unquote(f.secret)) if is_encoded else f for f in found
                )
                # A value may name others, but looking into long ones would take quadratic time.
                if found or match.end() - start > _LONG or end - start > _LONG:
                    done[sense] = max(end, match.end())
    for tags in _TAGS if "<" in text or "form-data" in text else ():
        for tag in tags.finditer(text):
            if sense := judge(tag["name"]):
                yield from _whole(tag["value"].rstrip(), tag["name"], sense, tag.start("value"))
    for nearby in _NEARBY.finditer(text) if _MENTION.search(text) else ():
        name, value = nearby["name"], nearby["value"].rstrip(".")
        if looks_random(value):
            yield from _whole(value, name, judge(name), nearby.start("value"))
    for login in _LOGIN.finditer(text) if "u" in text and ":" in text else ():
        if looks_random(login[1]):
            yield Found(*login.span(1), login[1])
        if login[2] and not (login[1] + login[2]).isdecimal():  # docker's `-u 1000:1000`
            yield Found(*login.span(2), login[2], guessable=True)


def _span(text: str, sign: str, name: str, sense: Sense, match: re.Match[str]) -> tuple[int, int]:
    """Where the value is. A header's may go on after a space."""
    start, end = match.span(match.lastgroup or "")
    if (value := match["bare"]) is None or sense is Sense.MAYBE or sign == "--":
        return start, end
    if value == name:  # `connect(password=password)`
        return start, start
    if sign == "=":
        is_in_path = _is(name, "jsessionid")
        return start, start + len(re.split(r"[/?#]", value)[0]) if is_in_path else end
    if _is(name, "cookie") and "=" in value:
        return start, _REST_OF_HEADER.match(text, start).end()  # type: ignore[union-attr]
    if scheme := (_ANY_SCHEME if _is(name, "authorization") else _SCHEME).match(text, start):
        credential = _CREDENTIAL.match(text, scheme.end())
        is_header = name.endswith("Authorization") or _SCHEME.match(text, start)
        if is_header or (credential and is_distinctive(credential[0])):
            return start, credential.end() if credential else end
    return start, start if _is_prose(text, name, value, end) else end


def _is_prose(text: str, name: str, value: str, end: int) -> bool:
    """`Invalid password: too short` names no password. A header, or a line of a file, does."""
    if _TYPE.fullmatch(value):
        return True
    if value.startswith("$") or value.rstrip("!").isalpha():
        is_line = "\n" in text and _LINE_END.match(text, end)
        return not (is_line or "-" in name or name == "Authorization" or is_distinctive(value))
    return False
