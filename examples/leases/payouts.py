"""What the three workers share: the table and the rail. Run it to make the table."""

import json
import os
import urllib.request
from pathlib import Path

import psycopg

REF = "p-1"

TABLE = """
CREATE TABLE payouts (
    ref text PRIMARY KEY,
    amount_minor bigint NOT NULL,
    state text NOT NULL DEFAULT 'due' CHECK (state IN ('due', 'in doubt', 'paid')),
    leased_until timestamptz NOT NULL DEFAULT '-infinity',
    token bigint NOT NULL DEFAULT 0
)
"""


def connect():
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def make_table():
    with connect() as db:
        db.execute(TABLE)
        db.execute("INSERT INTO payouts VALUES (%s, 4200)", [REF])


def state_of(db, ref):
    return db.execute("SELECT state FROM payouts WHERE ref = %s", [ref]).fetchone()[0]


def mark(db, ref, state):
    db.execute("UPDATE payouts SET state = %s WHERE ref = %s", [state, ref])


def send(db, ref):
    """Ask the rail once, and give the payout's new state. Any failure may have paid."""
    (amount,) = db.execute("SELECT amount_minor FROM payouts WHERE ref = %s", [ref]).fetchone()
    body = json.dumps({"clientRef": ref, "amountMinor": amount, "currency": "EUR"}).encode()
    try:
        with urllib.request.urlopen(f"{os.environ['RAILSTUB_URL']}/submit", body, 30) as reply:
            return "paid" if "railReference" in json.load(reply) else "in doubt"
    except (OSError, ValueError):
        return "in doubt"


def is_on_the_statement(ref):
    with Path(os.environ["RAILSTUB_STATEMENT"]).open() as statement:
        return any(json.loads(line)["clientRef"] == ref for line in statement)


def run(work):
    """Do one worker's work, and tell whether the payout is known to be paid."""
    with connect() as db:
        work(db, REF)
        return state_of(db, REF) == "paid"


if __name__ == "__main__":
    make_table()
