"""What a program's own database costs: a fresh copy, a statement, and judging.

    python benchmarks/databases.py

The exit status is 1 if a target is missed.
"""

import statistics
import sys
import time
from functools import partial

import psycopg
from scoreboard import Scoreboard, ratios

from opsim.config import Options
from opsim.judge import Baseline, judge
from opsim.model import Ending, History
from opsim.standin import Config
from opsim.testing import sandbox
from opsim.world import Seed

CONFIG = Config(Options(postgres=("DATABASE_URL",)))
TABLE = "create table t{} (id serial primary key, ref text unique, cents int, made timestamptz)"


def seed_with(tables, rows=0):
    seed = Seed(is_being_made=True)
    with sandbox(config=CONFIG) as box:
        box.seed = seed
        with psycopg.connect(box.postgres().url, autocommit=True) as link:
            link.execute("; ".join(TABLE.format(n) for n in range(tables)))
        with psycopg.connect(box.postgres().database.url(), autocommit=True) as link:
            link.execute("alter table t0 disable trigger user")
            link.execute("insert into t0 (cents) select generate_series(1, %s)", [rows])
            link.execute("alter table t0 enable trigger user; analyze")
        seed.take_from(box)
    return seed


def milliseconds(work, times=1):
    started_s = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - started_s) * 1000 / times


def copies(board):
    seed = seed_with(50)

    def copy():
        with sandbox(config=CONFIG) as box:
            box.seed = seed
            box.postgres()

    spent = [milliseconds(copy, 10) for _ in range(board.rounds)]
    board.target("ms to make and drop a copy of 50 tables", spent, at_most=100)


def statements(board):
    with sandbox(config=CONFIG) as box:
        (db := box.postgres()).query(TABLE.format(0))
        plain = db.database.named("postgres").url()
        with (
            psycopg.connect(db.url, autocommit=True, sslmode="disable") as ours,
            psycopg.connect(plain, autocommit=True) as direct,
        ):
            direct.execute(TABLE.format(0).replace("create", "create temporary"))
            for sql in "select * from t0 where id = %s", "insert into t0 (cents) values (%s)":
                links = {"opsim": ours, "direct": direct}
                spent = board.interleave(
                    {
                        name: partial(milliseconds, partial(link.execute, sql, [1]), 1000)
                        for name, link in links.items()
                    }
                )
                verb = sql.split()[0]
                for name in links:
                    board.show(f"{verb}, {name}", spent[name], "ms")
                board.target(f"{verb}, times a direct one", ratios(*spent.values()), at_most=2)


def judging(board):
    def judged_ms(seed, changed):
        runs, spent = [], []
        for _ in range(3):
            with sandbox(config=CONFIG) as box:
                box.seed = seed
                with psycopg.connect(box.postgres().url, autocommit=True) as link:
                    started_s = time.perf_counter()
                    link.execute("update t0 set cents = cents + 1 where id <= %s", [changed])
                box.take_stock()
                runs.append(History(calls=list(box.journal), ending=Ending(done=True, summary="")))
                assert not judge(runs[-1], Baseline([runs[0], runs[0]])).results
                spent.append((time.perf_counter() - started_s) * 1000)
        return statistics.median(spent)

    small, large = seed_with(1, 10_000), seed_with(1, 500_000)
    spent = board.interleave(
        {
            "100 of 10,000 rows": partial(judged_ms, small, 100),
            "100 of 500,000 rows": partial(judged_ms, large, 100),
            "10,000 of 10,000 rows": partial(judged_ms, small, 10_000),
        }
    )
    for name, values in spent.items():
        board.show(f"changing and judging {name}", values, "ms")
    few, many, _ = spent.values()
    board.target("times as long with 50 times the rows stored", ratios(many, few), at_most=2)


if __name__ == "__main__":
    scoreboard = Scoreboard(3, 0)
    for scenario in copies, statements, judging:
        scenario(scoreboard)
    sys.exit(1 if scoreboard.missed else 0)
