"""Recognises secrets by their format alone, whatever their name."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
JWT = r"eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+"

# {"alg":"none"} and {"exp":4102444800}, for a client that looks whether its token has expired.
JWT_START = "eyJhbGciOiJub25lIn0.eyJleHAiOjQxMDI0NDQ4MDB9."
UUID_START = "5ec2e700-0000-4000-8000-"
# With nine more digits it is as long as a card's number, and still exact as a float.
NUMBER_START = "8880000"
OPAQUE = re.compile(r"opaque[0-9a-f]{18}")
"""The placeholder of a random word that may be a secret, and may as well be an id."""
PLACEHOLDER = re.compile(
    rf"(?:{re.escape(JWT_START)})?masked[0-9a-f]{{18}}|{OPAQUE.pattern}|{UUID_START}[0-9a-f]{{12}}"
    rf"|(?<![0-9]){NUMBER_START}[0-9]{{9}}(?![0-9])"
)


class Found(NamedTuple):
    """A secret, and its position in a text, where it may be escaped."""

    start: int
    end: int
    secret: str
    guessable: bool = False
    """Whether a person may have chosen it, so that even a digest of it would give it away."""
    hide_everywhere: bool = True
    """Whether it is certain enough to be remembered, and masked wherever else it appears."""


# Text with a structure, which is not random: a URL, a path, `order:17`, a file name, a date, an
# Ethereum address, or `wordsLikeThese`, even with an `S3` among them.
_STRUCTURED = re.compile(
    r"\s|^[a-z_-]+:|^\.{1,2}/|\.[a-z]{2,4}\d?$|^\d{4}-\d\d-\d\d|^0x\w{40}$"
    r"|^[A-Z]?[a-z]{3,}+(?:[A-Z][a-z]++|[A-Z]{0,3}\d{1,2}[A-Z][a-z]{4,}+)+$"
    r"|^[a-z_-]{3,}+/[^A-Z]*+$"
)
# A change between letter and digit, or to a capital that starts no word. `camelCase` has none,
# and base64 has one at every third character.
_CHARACTER_CLASS_CHANGE = re.compile(r"[a-zA-Z](?=\d)|\d(?=[a-zA-Z])|[a-z](?=[A-Z](?![a-z]{2}))")
_UNPRONOUNCEABLE = re.compile(
    rf"{UUID}|(?=\d{{0,64}}[a-fA-F])[0-9a-fA-F]{{16}}|[b-df-hj-np-tv-xz]{{7}}|[B-DF-HJ-NP-TV-XZ]{{7}}"
)


def looks_random(text: str) -> bool:
    """Whether it seems machine-generated, as a key or a token is."""
    if len(text) < 10 or _STRUCTURED.search(text):
        return False
    changes = len(_CHARACTER_CLASS_CHANGE.findall(text := text[:200]))
    if len(text) < 16:
        return changes >= 6
    enough = 2 if len(text) >= 20 and text.isalnum() else max(3, len(text) / 10)
    return changes >= enough or bool(_UNPRONOUNCEABLE.search(text))


# WooCommerce's secrets start with `cs_` too, and have no `test_` or `live_`.
_STRIPE_SESSION = r"(?:vs|bps|fcsess|cs_test|cs_live)_[^\W_]{8,80}"
# Ids whose makers have published their shape. Not any prefix will do: keys have one too.
_PUBLISHED_ID = re.compile(
    r"(?:acct|ba|card|ch|cn|cus|d[pu]|evt|fee|file|i[iln]|p[imoy]|price|prod|promo|req?|seti|si|src"
    r"|sub|trr?|tx[nr])_[^\W_]{14,28}"  # Stripe's
    rf"|{_STRIPE_SESSION}"
    r"|[A-Z]{2}[0-9a-f]{32}"  # Twilio's
    r"|(?:[a-z]{2,16}_)?01(?:[0-9A-HJKMNP-TV-Z]{24}|[0-9a-hjkmnp-tv-z]{24})"  # ULID and TypeID
    r"|[a-z]{1,10}-0[0-9a-f]{16}"  # EC2's
    r"|[A-Z]{2}\d\d[A-Z]{0,4}\d{7,26}[A-Z]?\d{0,3}",  # IBAN
    re.ASCII,
)


def is_session_id(text: str) -> bool:
    """Whether it names a resource that is called a session, and is no login."""
    return bool(re.fullmatch(_STRIPE_SESSION, text))


def is_published_id(text: str) -> bool:
    return bool(_PUBLISHED_ID.fullmatch(text))


def is_distinctive(text: str) -> bool:
    """Whether it is too long or too odd to be an ordinary word or number as well."""
    return len(text) >= 16 or (len(text) >= 8 and not text.isalpha() and not text.isdecimal())


# An escape such as `%20`, `\n` or a colour ends in a letter or digit, and still ends a word.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{2})|(?<=\\[nrt])|(?<=\dm))"
# Matched by prefix, to the key's end. detect-secrets' patterns would mask only part of a key: they
# stop after 24 characters of Stripe's, and at the first line of a private key.
_VENDOR_KEY = re.compile(
    r"(?:[sr]k_(?:live|test)_|whsec_|sk-(?!SK-)|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza"
    r"|ya29\.|GOCSPX-|npm_(?=[^_]{30})|pypi-Ag|hf_(?=[^_]{30})|shp(?:at|ca|ss)_|dop_v1_|hv[sb]\."
    r"|(?:g?sk_|xai-|pplx-|r8_|ntn_|sbp_|dapi)(?=[^\W_]{30})|lin_api_|sb_secret_|dckr_pat_"
    r"|sntry[su]_|glsa_|PMAK-|ATATT3|AGE-SECRET-KEY-"
    r"|[a-z]{2,8}_(?:test_|live_)?[^\W_]{14,80}_secret_|(?:pi|seti)_[^\W_]{1,64}_secret_"
    r"|sq0(?:atp|csp)-|SG\.[\w-]{16,}\.)([\w-]{10,}+)"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    re.ASCII,
)
_AT_WORD_START = re.compile(WORD_START)
# Each pattern has a marker: a substring without which it cannot match, and which is quick to test.
_FORMATS = [
    (marker, re.compile(pattern, re.ASCII))
    for marker, pattern in [
        ("eyJ", rf"(?<![_-]){WORD_START}({JWT})"),
        ("PRIVATE KEY", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!-))++)"),
        # Slack, Discord and Telegram take their credential in the path.
        ("/services/T", r"/services/T[A-Z0-9]+/B[A-Z0-9]+/(\w{20,})"),
        ("/webhooks/", r"/webhooks/\d{17,20}/([\w-]{60,})"),
        (":AA", r"(?<!\d)(\d{6,12}:AA[\w-]{30,})"),
        ("/bot", r"/bot(\d{1,16}:[\w-]++)"),
    ]
]
# A challenge has parameters in the token's place: `Bearer resource_metadata="https://..."`.
_SCHEME = re.compile(
    r"""(?:[Bb]earer|(Basic)) (?![a-z_]+=\\?["\w])([\w.~+/=|-]{8,}(?<!\.))""", re.ASCII
)
# A URL's user and password, even with an unescaped `@` in the user or `/` in the password.
# It must not match `host:80?to=a@b`.
_USERINFO = re.compile(
    r"""://([^/?#&\s:"'<>\[]{0,256})"""
    r"""(?::(?!\d*/|\d+[?#&][\w&.-]{0,256}=)([^/\s"<>]{0,1024}|(?![${])[^@:\s"'<>]{1,128}))?@"""
)
# The connection strings of Go's MySQL driver and of Oracle's, which have no `://`.
_DSN = re.compile(
    r"""(?:(?<=\w):(?=[^\s"':]{1,128}@(?:tcp|unix)\()|:thin:\w{1,64}/)([^\s"':]{1,128})@"""
)
_CARD = re.compile(
    r"(?<![\w.-])(?:(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|35\d\d|6011|6[245]\d\d)"
    r"([ +-]?)\d{4}\1\d{4}\1\d{4}"
    r"|3[47]\d\d([ -]?)\d{6}\2\d{5}|3[068]\d\d([ -]?)\d{6}\3\d{4})(?![\w-]|\.\d)",
    re.ASCII,
)
# Apart from the others, since 16 digits that a code of three follows are a card too.
_RARE_CARD = re.compile(
    r"(?<![\w.-])(?:4\d{3}(?:[ +-]?\d){9}"
    r"|(?:[46]\d{3}|35\d\d|5[06-8]\d\d|220\d)([ +-]?)\d{4}\1\d{4}\1\d{4}\1\d{3})(?![\w-]|[ .]\d)",
    re.ASCII,
)
_DIGITS = re.compile(r"\d{4}[ +-]?\d{3}")


def find_by_format(text: str) -> Iterator[Found]:
    """Vendors' keys, JWTs, private keys, HTTP credentials, passwords in URLs and card numbers."""
    for match in _VENDOR_KEY.finditer(text):
        # `sk-learn-tutorial` is a slug, and so is the end of `task-0123456789`.
        is_slug = match[1] and not re.search(r"[\dA-Z]", match[1])
        if _AT_WORD_START.match(text, match.start()) and not is_slug:
            yield Found(*match.span(), match[0])
    for marker, pattern in _FORMATS:
        for match in pattern.finditer(text) if marker in text else ():
            if secret := match[1].strip():
                start = match.start(1) + match[1].index(secret)
                yield Found(start, start + len(secret), secret)
    for match in _SCHEME.finditer(text) if "earer" in text or "Basic" in text else ():
        if decode_basic_auth(match[2]) if match[1] else _is_token(match[2]):
            yield Found(*match.span(2), match[2], guessable=bool(match[1]))
    for match in _USERINFO.finditer(text) if "@" in text else ():
        if looks_random(match[1]):  # `git@` and `admin:` name a user
            yield Found(*match.span(1), unquote(match[1]))
        if match[2]:
            yield Found(*match.span(2), unquote(match[2]), guessable=True)
    for match in _DSN.finditer(text) if "@" in text else ():
        yield Found(*match.span(1), match[1], guessable=True)
    for pattern in (_CARD, _RARE_CARD) if _DIGITS.search(text) else ():
        for match in pattern.finditer(text):
            if is_card_number(match[0]):
                yield Found(*match.span(), match[0], guessable=True)


def _is_token(word: str) -> bool:
    """Tell a token from the next word of a sentence, as in `Bearer authentication failed`."""
    return looks_random(word) or bool(re.search(r"[\d_]|\w-\w+-\w", word))


def decode_basic_auth(credential: str) -> list[str]:
    """The user and the password in a `Basic` credential, or an empty list if it is not one."""
    try:
        user, colon, password = base64.b64decode(credential, validate=True).decode().partition(":")
    except ValueError:
        return []
    return [user, password] if colon else []


def is_card_number(text: str) -> bool:
    if not (_CARD.fullmatch(text) or _RARE_CARD.fullmatch(text)):
        return False
    digits = re.sub(r"\D", "", text)
    return check_digit(digits[:-1]) == digits[-1]


def check_digit(digits: str) -> str:
    """The Luhn check digit that follows `digits`."""
    products = (int(digit) * (2 - place % 2) for place, digit in enumerate(reversed(digits)))
    return str(-sum(sum(divmod(product, 10)) for product in products) % 10)
