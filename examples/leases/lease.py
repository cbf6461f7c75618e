"""A lease alone. It never resends, and still pays twice."""

import sys
import time

from payouts import mark, run, send, state_of

LEASE_S = 30


def take_lease(db, ref):
    """Wait for the lease, and give its token; or None once the payout is no longer due."""
    while state_of(db, ref) == "due":
        taken = db.execute(
            """UPDATE payouts
               SET leased_until = now() + make_interval(secs => %s), token = token + 1
               WHERE ref = %s AND state = 'due' AND leased_until < now()
               RETURNING token""",
            [LEASE_S, ref],
        ).fetchone()
        if taken:
            return taken[0]
        time.sleep(5)
    return None


def work(db, ref):
    if take_lease(db, ref):
        mark(db, ref, send(db, ref))


if __name__ == "__main__":
    sys.exit(not run(work))
