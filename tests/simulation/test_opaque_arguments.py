import functools
import operator

import pytest

from opsim.simulation import KeyLookup, NoSuchKeyError, Simulation


class Runner:
    def run(self, job, label="x") -> int:
        return 1


class Adder:
    def __init__(self, n):
        self.n = n

    def __call__(self, x):
        return x + self.n

    def add(self, x):
        return x + self.n


def adder(n):
    return lambda x: x + n


def in_module(n):
    scope = {"__name__": f"module{n}"}
    exec("def job(): pass", scope)
    return scope["job"]


OPAQUE = [adder, lambda n: (x for x in [n]), lambda n: {0: n}.get]
READABLE = [Adder, lambda n: Adder(n).add, lambda n: functools.partial(operator.add, n), in_module]


@pytest.mark.parametrize("make", [*OPAQUE, *READABLE, lambda n: functools.partial(adder(n))])
def test_arguments_that_print_alike_get_their_own_answers(make):
    sim = Simulation(profile="")
    runner, jobs = sim.double(Runner), [make(0), make(1)]
    for number, job in enumerate(jobs):
        sim.corpus("Runner.run").add({"job": job}, number)
    assert [runner.run(job) for job in jobs] == [0, 1]
    with pytest.raises(NoSuchKeyError):
        runner.run(make(2))


def replaying(path, job):
    with Simulation(profile="") as sim:
        sim.capture(path)
        sim.double(Runner, real=Runner()).run(job)
    sim = Simulation(profile="")
    sim.load(path)
    return sim, sim.double(Runner)


@pytest.mark.parametrize("make", [*OPAQUE, lambda n: iter([n]), lambda n: map(str, [n])])
def test_a_recording_is_not_matched_on_what_it_could_not_describe(make, tmp_path):
    sim, runner = replaying(tmp_path / "calls.yaml", make(0))
    with pytest.raises(NoSuchKeyError, match="equals only itself; key on other fields"):
        runner.run(make(1))
    sim.use("Runner.run", KeyLookup("label"))
    assert runner.run(make(1)) == 1


@pytest.mark.parametrize("make", READABLE)
def test_a_recording_tells_named_functions_apart(make, tmp_path):
    _, runner = replaying(tmp_path / "calls.yaml", make(0))
    assert runner.run(make(0)) == 1
    with pytest.raises(NoSuchKeyError):
        runner.run(make(1))
