"""A throwaway server in a container. testcontainers' reaper removes it if opsim is killed."""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from testcontainers.community.postgres import PostgresContainer

from opsim.postgres.address import Database


@contextlib.contextmanager
def postgres_container(image: str) -> Iterator[Database]:
    login = {"user": "opsim", "password": secrets.token_hex(16), "dbname": "opsim"}
    container: Any = PostgresContainer(
        image, username=login["user"], password=login["password"], dbname=login["dbname"]
    )
    # Docker would publish the port on every interface, and `with_bind_ports` takes no address.
    container.ports = {"5432/tcp": ("127.0.0.1", None)}
    with container:
        host, port = container.get_container_host_ip(), container.get_exposed_port(5432)
        yield Database(login | {"host": host, "port": str(port)})
