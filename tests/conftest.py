import secrets

import pytest

from opsim.masking.rules import SEEN
from opsim.postgres import start_server
from opsim.postgres.migrations import connect
from tests.support import Served


@pytest.fixture(scope="session")
def _simulator():
    with Served("--clock", "2026-09-02T10:00:00Z") as served:
        yield served


@pytest.fixture
def simulator(_simulator):
    """A real opsim process, just reset."""
    _simulator.post("/sim/admin/reset").raise_for_status()
    yield _simulator
    assert "Traceback" not in _simulator.stderr


@pytest.fixture(scope="session")
def postgres():
    with start_server() as server:
        yield server.database()


@pytest.fixture
def database(postgres):
    """An empty database."""
    name = f"test_{secrets.token_hex(4)}"
    with connect(postgres) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return postgres.named(name)


@pytest.fixture(autouse=True)
def _no_public_keys():
    """Masking spares any idempotency key that the process has seen, such as another test's `a`."""
    SEEN._public.clear()
