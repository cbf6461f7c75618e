"""Putting one database back to the seed data, time after time."""

from opsim.backend.pool import Pool
from opsim.backend.worlds import Worlds

_TABLES = "services", "deployments", "incidents", "incident_notes"
# A row's xmin is the transaction that last wrote it. Given the transaction that seeded, this counts
# the seed's rows that nobody has changed.
_COUNT_SEED = "SELECT count(*) FROM ({}) AS each_row WHERE xmin = {{}}".format(
    " UNION ALL ".join(f"SELECT xmin FROM sim.{table}" for table in ("tenants", *_TABLES))
)
_DESCRIBE_SEED = (
    f"SELECT xmin, ({_COUNT_SEED.format('tenant.xmin')}) FROM sim.tenants AS tenant LIMIT 1"
)
_DELETE_ADDITIONS = """
    WITH seed_intact AS (
        SELECT WHERE ({count_seed}) = $2 AND NOT EXISTS (SELECT FROM sim.tenants WHERE xmin <> $1)
    ), {deletes}, keys AS (DELETE FROM sim.idempotency_keys USING seed_intact)
    SELECT true FROM seed_intact
""".format(
    count_seed=_COUNT_SEED.format("$1"),
    deletes=", ".join(
        f"{table} AS (DELETE FROM sim.{table} USING seed_intact WHERE xmin <> $1)"
        for table in _TABLES
    ),
)


class Reseeder:
    """For a database that nobody uses during a reset.

    Most tests only add rows. Deleting those takes a fraction of the time of seeding again.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._seed: tuple[int, ...] | None = None
        """The transaction that wrote the seed data, and the number of its rows."""

    async def reset(self) -> None:
        # `_seed` stays None if this fails, so that the next reset seeds from nothing.
        seed, self._seed = self._seed, None
        self._seed = seed if seed and await self._delete_additions(seed) else await self._reseed()

    async def _delete_additions(self, seed: tuple[int, ...]) -> bool:
        """False, with nothing deleted, if a tenant was loaded or a row of the seed was changed."""
        async with self._pool.connection() as connection:
            return bool(await connection.fetchval(_DELETE_ADDITIONS, *seed))

    async def _reseed(self) -> tuple[int, ...]:
        await Worlds(self._pool).reset({})
        async with self._pool.connection() as connection:
            return tuple(await connection.fetchrow(_DESCRIBE_SEED) or ())
