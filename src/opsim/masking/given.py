"""The secrets that a program was given: in its environment, or as the credentials that it sends."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from opsim.masking.evidence import Evidence
from opsim.masking.formats import Found, decode_basic_auth, is_distinctive, looks_random
from opsim.masking.known import MIN_LENGTH
from opsim.masking.names import Fields, secrecy_of
from opsim.masking.text import secrets_in

# Defaults and dummies, which protect nothing. To hide them everywhere would spoil a report.
_STOCK = re.compile(
    r"(?i)password|passwd|secret|changeme|example|default|testing|development|production|localhost"
    r"|placeholder|unused|required|enabled|disabled|invalid|expired|missing|unknown|undefined"
    r"|postgres(ql)?|mariadb|mongodb|rabbitmq|elastic|bearer"
)


def given_secrets(values: Mapping[str, str], fields: Fields) -> list[Found]:
    """The secrets among these named values that are worth hiding wherever they appear."""
    found = {name: list(_secrets_of(name, value, fields)) for name, value in values.items()}
    # A short password that is also the name of the user or of the database is an ordinary word.
    ordinary = {value for name, value in values.items() if not found[name]}
    return [
        each
        for secrets in found.values()
        for each in secrets
        if each.hide_everywhere
        and len(each.secret) >= MIN_LENGTH
        and not _STOCK.fullmatch(each.secret)
        and (is_distinctive(each.secret) or each.secret not in ordinary)
    ]


def _secrets_of(name: str, value: str, fields: Fields) -> Iterator[Found]:
    if fields.is_never((name,)):
        return
    for found in secrets_in(value, name, fields.classify(name), fields.classify):
        # As in `postgres://shop:shop@db`.
        if is_distinctive(found.secret) or value.count(found.secret) < 2:
            yield found
        if found.guessable and (login := decode_basic_auth(found.secret)):
            user, password = login
            yield from [found._replace(secret=password)] * (password != user)
            yield from [found._replace(secret=user)] * looks_random(user)
    if not (secrecy_of(name) or " " in value or _is_file_path(value)):
        yield from Evidence().unexplained(value, name, fields)


def _is_file_path(value: str) -> bool:
    return value.startswith("/") and Path("/", value.split("/")[1][:200]).is_dir()
