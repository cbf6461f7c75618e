"""The object that a test holds: doubles on one side, corpora and the journal on the other."""

import atexit
import contextlib
import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, get_origin

from opsim.corpus import Capture, Corpus, CorpusError, Strategy
from opsim.documents import StrPath, errors_of
from opsim.journal import Journal, MethodName, Verifier
from opsim.masking import Masking, Placeholders, remember
from opsim.simulation.channel import Channel
from opsim.simulation.descriptors import Descriptor
from opsim.simulation.doubles import double_class, is_double, new_double
from opsim.simulation.events import Emitter, Sink
from opsim.simulation.interface import methods_of
from opsim.simulation.profiles import DEFAULT_FILE, Profile, read_profile
from opsim.simulation.responder import Responder
from opsim.simulation.stage import Layer, Stage, TenantSource, as_function_of_input, describe_error
from opsim_contracts.wire import suggestion

T = TypeVar("T")


class Overlay:
    """Corpora, strategies and a journal. A simulation is its own lowest layer of these."""

    def __init__(self, layer: Layer, scenario: str | None) -> None:
        self._own = layer
        self._scenario = scenario

    @property
    def _layer(self) -> Layer:
        return self._own

    @property
    def journal(self) -> Journal:
        return self._layer.journal

    @property
    def verify(self) -> Verifier:
        return Verifier(self.journal)

    def corpus(self, method: MethodName) -> Corpus:
        return self._layer.responder.corpus(method)

    def use(self, method: MethodName, strategy: Strategy, *, fall_through: bool = False) -> None:
        """Choose a method's strategy. With `fall_through`, a miss goes to the real object."""
        self._layer.responder.use(method, strategy, fall_through=fall_through)

    def load(self, path: StrPath) -> None:
        """Add a corpus file's entries, and use the strategies that it names."""
        self._layer.responder.load(path, self._scenario)

    def describe(self, descriptor: Descriptor[Any, Any]) -> Corpus:
        """Give a method the descriptor's key, and let its corpus derive outputs."""
        corpus = self.corpus(descriptor.method)
        descriptor.apply_to(corpus)
        return corpus


class Simulation(Overlay):
    """While an overlay is open, everything here but `double` and `tenant` acts on that."""

    def __init__(
        self,
        seed: int = 0,
        journal: Journal | None = None,
        *,
        profile: str | None = None,
        profiles: StrPath | None = None,
        scenario: str | None = None,
        tenant: TenantSource | None = None,
        always_mask: Iterable[str] = (),
        never_mask: Iterable[str] = (),
    ) -> None:
        """`scenario` labels captured calls; under pytest it is the running test.

        For `tenant`, see `tenant_from`, and for the last two `mask_fields`.
        """
        base = Layer(Responder(seed), Journal() if journal is None else journal)
        super().__init__(base, scenario or _running_test())
        self.seed = seed
        self._stage = Stage([base])
        self.tenant_from(tenant)
        remember(os.environ)
        self._placeholders = Placeholders()
        self.mask_fields(always=always_mask, never=never_mask)
        self._profiles = profiles or DEFAULT_FILE
        self._applied: dict[Layer, Profile] = {}
        self._captures: list[tuple[Capture, Responder]] = []
        if name := os.environ.get("OPSIM_PROFILE") if profile is None else profile:
            self.profile(name)

    @property
    def _layer(self) -> Layer:
        return self._stage.layers[-1]

    # Not `type[T]`, which type checkers refuse a protocol or an abstract class for.
    def double(
        self,
        interface: Callable[..., T],
        *,
        real: T | None = None,
        name: str | None = None,
        returns: Mapping[str, object] | None = None,
    ) -> T:
        """An object with the interface's methods. Those without a strategy go to `real`.

        `returns` names the methods whose results are doubled too: each by its class, or by a
        double whose name and `returns` the results get.
        """
        cls = get_origin(interface) or interface
        if not isinstance(cls, type):
            raise TypeError(f"a double is made from a class, not from {interface!r}")
        name, methods = name or cls.__name__, methods_of(cls)
        self._layer.responder.declare(name, methods)
        channels = {m: Channel(f"{name}.{m}", methods[m], self._stage) for m in methods}
        self._own.journal.declare_methods(channel.name for channel in channels.values())
        double: T = new_double(double_class(cls, name, channels), real)
        for method, result in (returns or {}).items():
            if method not in channels:
                raise CorpusError(f"{name} has no method {method!r}; {suggestion(method, methods)}")
            model = double if result is cls else result
            model = model if is_double(model) else self.double(model)  # type: ignore[arg-type]
            channels[method].double_result = functools.partial(
                new_double, type(model), is_result=True
            )
        return double

    def tenant_from(self, source: TenantSource | None) -> None:
        """Ask a function for the tenant of each call that is made outside a `tenant` block.

        It takes no argument, or the call's input, and returns a tenant or None.
        """
        self._stage.tenant_source = None if source is None else as_function_of_input(source)

    def mask_fields(self, *, always: Iterable[str] = (), never: Iterable[str] = ()) -> None:
        """Set the fields that are always masked, and never masked, in later calls."""
        self._stage.masking = self._placeholders.masking = Masking(always, never)

    @contextlib.contextmanager
    def tenant(self, tenant: object) -> Iterator[None]:
        """Make calls as this tenant: in this thread or task, and in tasks that it starts."""
        token = self._stage.tenant.set(None if tenant is None else str(tenant))
        try:
            yield
        finally:
            self._stage.tenant.reset(token)

    @contextlib.contextmanager
    def overlay(self) -> Iterator[Overlay]:
        """Stack a scenario over the base, for every thread and task, until the block is left."""
        below = self._layer
        layer = Layer(below.responder.layer(), Journal(), below.capture)
        layer.journal.operations = below.journal.operations
        self._stage.layers.append(layer)
        try:
            yield Overlay(layer, self._scenario)
        finally:
            overlapped = self._layer is not layer
            self._stage.layers.remove(layer)
        if overlapped:
            raise RuntimeError("two overlays overlapped; give each concurrent one a Simulation")

    def profile(self, name: str) -> None:
        """Apply a profile's files, strategies and capture, in place of the last profile's."""
        profile, layer = read_profile(self._profiles, name), self._layer
        if earlier := self._applied.get(layer):
            for path in earlier.corpus:
                layer.responder.unload(path)
            for method, choice in earlier.strategies.items():
                layer.responder.forget(method, choice.strategy)
            layer.capture = None if earlier.capture else layer.capture
        self._applied[layer] = profile
        for path in profile.corpus:
            # A profile that replays what it captures starts with no file.
            if path != profile.capture or path.exists():
                self.load(path)
        with errors_of(self._profiles, f"profile {name}"):
            for method, choice in profile.strategies.items():
                self.use(method, choice.strategy, fall_through=choice.fall_through)
        if profile.capture:
            self.capture(profile.capture)

    def capture(self, path: StrPath, *, mask_secrets: bool = True) -> None:
        """Record the calls that reach a real object. Leaving the simulation saves them."""
        capture = Capture(
            path,
            scenario=self._scenario,
            mask_secrets=mask_secrets,
            placeholders=self._placeholders,
        )
        self._layer.capture = capture
        self._captures.append((capture, self._layer.responder))
        _unsaved[self] = None

    def save(self) -> None:
        """Write what has been captured so far."""
        with contextlib.ExitStack() as saves:  # one that fails stops no other
            for capture, responder in reversed(self._captures):
                # Calls that were replayed from the file were not captured again, so they must stay.
                saves.callback(capture.save, append=responder.has_loaded(capture.path))

    def emitter(self, sink: Sink) -> Emitter:
        return Emitter(self._stage, sink)

    @property
    def misses(self) -> list[Exception]:
        """The error of every call that had no answer, whether or not the caller swallowed it."""
        return self._stage.misses

    def assert_no_misses(self, *, unless_raised_in: Callable[..., object] | None = None) -> None:
        """Fail for any miss, except one that got as far as the given function, such as a test."""
        __tracebackhide__ = True
        code = unless_raised_in and getattr(inspect.unwrap(unless_raised_in), "__code__", None)
        unseen = [
            describe_error(miss)
            for miss in self.misses
            if all(frame.f_code is not code for frame, _ in traceback.walk_tb(miss.__traceback__))
        ]
        if unseen:
            headline = f"The simulation had no answer to {len(unseen)} of its calls:"
            advice = "If that was intended, call sim.misses.clear()."
            raise AssertionError("\n".join([headline, *list(dict.fromkeys(unseen))[:5], advice]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _unsaved.pop(self, None)
        self.save()


def _running_test() -> str | None:
    # A script that a test starts inherits the variable, and is not that test.
    test = os.environ.get("PYTEST_CURRENT_TEST") if "_pytest" in sys.modules else None
    return test and test.rpartition(" ")[0]


_unsaved: dict[Simulation, None] = {}


@atexit.register
def _save_at_exit() -> None:
    """A profile can switch capture on in a program that never thought to use `with`."""
    with contextlib.ExitStack() as saves:
        for simulation in reversed(_unsaved):
            saves.callback(simulation.save)
