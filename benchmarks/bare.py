"""The ceiling: aiohttp, uvloop and orjson with one asyncpg statement or none, and nothing else.

bare.py PORT [DATABASE_URL default|tuned]
"""

import asyncio
import sys

import asyncpg
import orjson
import uvloop
from aiohttp import web
from peers import REPLY

READ = "SELECT * FROM sim.incidents WHERE tenant_id = $1 AND id = $2"
CREATE = """
    INSERT INTO sim.incidents (tenant_id, id, service_id, title, severity, status, created_at)
    VALUES ($1, $2, $3, $4, $5, 'OPEN', now()) RETURNING *
"""


async def keep_session(_connection):
    """Spares the round trip in which asyncpg resets a connection on its way back to the pool."""


async def fixed(_request):
    return web.Response(body=orjson.dumps(REPLY), content_type="application/json")


async def submit(request):
    orjson.loads(await request.read())
    return await fixed(request)


async def serve(port, database_url=None, settings=None):
    reset = keep_session if settings == "tuned" else None
    pool = database_url and await asyncpg.create_pool(database_url, reset=reset)

    def reply(row, status):
        return web.Response(
            body=orjson.dumps(dict(row)), status=status, content_type="application/json"
        )

    async def read(request):
        return reply(
            await pool.fetchrow(READ, request.headers["X-Tenant-Id"], request.match_info["id"]), 200
        )

    async def create(request):
        body, headers = orjson.loads(await request.read()), request.headers
        values = body["serviceId"], body["title"], body["severity"]
        return reply(
            await pool.fetchrow(
                CREATE, headers["X-Tenant-Id"], headers["Idempotency-Key"], *values
            ),
            201,
        )

    app = web.Application()
    app.add_routes([web.get("/sim/v1/incidents/{id}", read), web.post("/sim/v1/incidents", create)])
    app.add_routes([web.get("/orders/{id}", fixed), web.post("/submit", submit)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
