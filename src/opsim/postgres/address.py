"""Where a database is, in a form that never prints its password."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import attrs

from opsim.errors import SetupError

# What our drivers understand, by its name in a libpq or a JDBC URL.
_PARAMETERS = {
    *("host", "port", "dbname", "user", "password", "passfile", "options", "application_name"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "target_session_attrs"),
    *("sslcrl", "sslnegotiation", "ssl_min_protocol_version", "channel_binding"),
}
# Settings that opsim makes for itself, and tuning for other drivers.
_IGNORED = {
    *("currentschema", "schema", "applicationname", "connect_timeout", "connecttimeout"),
    *("sockettimeout", "logintimeout", "tcpkeepalive", "preparethreshold", "stringtype"),
    *("rewritebatchedinserts", "client_encoding", "pgbouncer", "supa", "connection_limit"),
    *("pool_timeout", "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
}
_FORM = "postgresql://user:password@host:port/database"


class PostgresError(SetupError):
    """There is no database to work with. The message is one line, fit to print."""


@attrs.frozen(repr=False)
class Database:
    parameters: Mapping[str, str]
    """libpq's connection parameters."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        parameters = _parse(environment["SIM_DB_URL"].strip())
        for name in ("user", "password"):
            if value := environment.get(f"SIM_DB_{name.upper()}"):
                parameters[name] = value
        return cls(parameters)

    def named(self, name: str) -> Self:
        """Another database on the same server."""
        return type(self)({**self.parameters, "dbname": name})

    def url(self, scheme: str = "postgresql", **more: str) -> str:
        """With the password: for a driver, never for a message."""
        return f"{scheme}://?{urlencode({**self.parameters, **more}, quote_via=quote)}"

    def asyncpg_url(self) -> str:
        """Without channel binding, which asyncpg lacks and would send as a server setting."""
        known = {name: v for name, v in self.parameters.items() if name != "channel_binding"}
        return type(self)(known).url()

    def failure(self, doing: str, error: BaseException) -> PostgresError:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        return PostgresError(f"cannot {doing} {self}: {' '.join(cause.split())}")

    def __repr__(self) -> str:
        get = self.parameters.get
        return f"database {get('dbname', '')!r} at {get('host', 'localhost')}:{get('port', 5432)}"


def _parse(url: str) -> dict[str, str]:
    # No message here quotes the URL, or any part: a badly escaped password can be anywhere in it.
    malformed = PostgresError(
        f"SIM_DB_URL must have the form {_FORM}, with or without jdbc: before it. "
        "Percent-encode any / ? # or @ in the password, or give it as SIM_DB_PASSWORD"
    )
    try:
        parts = urlsplit(url.removeprefix("jdbc:"))
        port = parts.port
        query = dict(parse_qsl(parts.query, strict_parsing=bool(parts.query)))
    except ValueError:
        raise malformed from None
    if parts.scheme.partition("+")[0] not in ("postgresql", "postgres") or parts.fragment:
        raise malformed
    if any(stray in parts.path for stray in "@;&="):
        raise malformed
    _normalise_tls(query)
    if any(name not in _PARAMETERS and name.lower() not in _IGNORED for name in query):
        known = ", ".join(sorted(_PARAMETERS))
        raise PostgresError(f"SIM_DB_URL has an unsupported parameter; the choices are {known}")
    # Not `parts.hostname`, which would lower-case the path of a socket's folder.
    host = parts.netloc.rpartition("@")[2]
    host = host.rpartition(":")[0] if port is not None else host
    given = {
        "host": host.strip("[]"),
        "port": str(port or ""),
        "dbname": parts.path.removeprefix("/"),
        "user": parts.username,
        "password": parts.password,
    }
    named = {name: unquote(value) for name, value in given.items() if value}
    return named | {name: value for name, value in query.items() if name in _PARAMETERS}


def _normalise_tls(query: dict[str, str]) -> None:
    """Rewrite the TLS parameters so that both drivers read them alike, never as weaker ones."""
    if (asked := query.pop("ssl", "false").lower()) not in ("false", "0"):
        query.setdefault("sslmode", "verify-full" if asked in ("true", "1", "") else asked)
    if "channelBinding" in query:
        query["channel_binding"] = query.pop("channelBinding")
    if query.get("sslrootcert") == "system":
        # Anyone can get a certificate from these authorities, so the host's name must be checked.
        query |= {"sslrootcert": _system_authorities(), "sslmode": "verify-full"}
    optional = query.get("sslmode", "prefer") in ("allow", "prefer")
    if optional and query.get("channel_binding") == "require":
        query["sslmode"] = "require"


def _system_authorities() -> str:
    paths = ssl.get_default_verify_paths()
    bundle = paths.cafile or f"{paths.capath}/ca-certificates.crt"
    if not Path(bundle).is_file():
        raise PostgresError(
            "SIM_DB_URL has sslrootcert=system, but this system's certificates were not found; "
            "name their file in SSL_CERT_FILE"
        )
    return bundle
