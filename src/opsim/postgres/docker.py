"""A throwaway server in a container. testcontainers' reaper removes it if opsim is killed."""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from testcontainers.community.postgres import PostgresContainer
from testcontainers.core.config import ConnectionMode

from opsim.postgres.address import Database

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@contextlib.contextmanager
def postgres_container(image: str) -> Iterator[Database]:
    login = {"user": "opsim", "password": secrets.token_hex(16), "dbname": "opsim"}
    container: Any = PostgresContainer(
        image, username=login["user"], password=login["password"], dbname=login["dbname"]
    )
    docker = container.get_docker_client()
    # A remote daemon's loopback cannot be reached, so there only the password guards the port.
    if is_local := docker.host() in _LOOPBACK:
        container.ports = {"5432/tcp": ("127.0.0.1", None)}  # `with_bind_ports` takes no address
    with container:
        if not is_local:
            host, port = container.get_container_host_ip(), container.get_exposed_port(5432)
        elif docker.get_connection_mode() is ConnectionMode.docker_host:
            host, port = "127.0.0.1", container.get_exposed_port(5432)
        else:  # we are in a container too, with a loopback of our own
            host, port = docker.bridge_ip(container.get_container_id()), 5432
        yield Database(login | {"host": host, "port": str(port)})
