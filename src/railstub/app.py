import functools
import random
from collections.abc import Callable
from datetime import UTC, datetime

from aiohttp import web

from opsim_contracts import Payment, SubmitCommand, SubmitResult, wire
from railstub.chaos import Chaos, ChaosDecider, RandomDecider
from railstub.memory import RecentRefs
from railstub.replies import api_errors, error_reply, json_reply
from railstub.settings import Settings

_READER = wire.Reader(ignore_extra=True)
_NOW = functools.partial(datetime.now, UTC)


def create_app(
    settings: Settings | None = None,
    *,
    decider: ChaosDecider | None = None,
    on_payment: Callable[[Payment], object] = lambda _: None,
    now: Callable[[], datetime] = _NOW,
) -> web.Application:
    """The rail. `decider`, `on_payment` and `now` are seams for tests, not settings."""
    settings, decider = settings or Settings(), decider or RandomDecider()
    paid = RecentRefs()
    references = random.Random()  # its own, so that nobody's seed makes a reference repeat

    async def submit(request: web.Request) -> web.Response:
        command = _READER.loads(await request.read(), SubmitCommand)
        if command.client_ref in paid and not decider.pays_again(settings.duplicate_ack_rate):
            return error_reply(402, "declined", "the payment was declined")
        # A repeat gets a fresh reference on purpose. Answering with the first would make the
        # rail safe to retry, and hide the caller's bug.
        reference, accepted_at = f"rail-{references.getrandbits(128):032x}", now()
        on_payment(
            Payment(
                client_ref=command.client_ref,
                amount_minor=command.amount_minor,
                currency=command.currency,
                rail_reference=reference,
                accepted_at=accepted_at,
            )
        )
        paid.add(command.client_ref)
        return json_reply(SubmitResult(rail_reference=reference, accepted_at=accepted_at))

    chaos = Chaos(settings, decider)
    app = web.Application(middlewares=[api_errors, chaos.middleware])
    app.on_shutdown.append(chaos.shut_down)
    app.router.add_post("/submit", submit, name="rail.submit")
    return app
