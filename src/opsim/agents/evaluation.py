"""Trials of an agent on scenarios, through the explorer's runner."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any

import attrs

from opsim import backend
from opsim.agents.judge import judge
from opsim.agents.scenarios import Scenario
from opsim.agents.scores import Score, Trial
from opsim.agents.vocabulary import Vocabulary
from opsim.clients import Command, Ending, Watchdog
from opsim.errors import ExploreError
from opsim.explore.jobs import Jobs
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.faults import ActiveRule
from opsim.journal.operations import matches_any
from opsim.testing import Sandbox
from opsim.testing.doubles import SEEDED_TENANT
from opsim_contracts import TenantId


@attrs.define(kw_only=True)
class _Agent:
    """The client of one trial: the user's command, under a scenario's rules."""

    _command: Command
    _scenario: Scenario
    rules: list[ActiveRule] = attrs.field(factory=list)
    is_command: bool = True
    must_run_alone: bool = False

    def prepare(self, box: Sandbox) -> None:
        self._command.prepare(box)
        self.rules = list(map(box.faults.install, self._scenario.rules))

    def run(self, box: Sandbox, watchdog: Watchdog, worker: int) -> Ending:
        return self._command.run(box, watchdog, worker)

    def check(self, box: Sandbox, describe_run: Callable[[], dict[str, Any]]) -> str | None:
        extra = {"scenario": self._scenario.name, "task": self._scenario.task}
        return self._command.check(box, lambda: describe_run() | extra)

    def replay_line(self, schedule: str) -> str:
        return self._command.replay_line(schedule)


@attrs.define(kw_only=True)
class Evaluation:
    _command: Command
    _settings: Settings
    _vocabulary: Vocabulary
    _trials: int
    _min_pass: float
    _running: set[Runner] = attrs.field(factory=set, init=False)
    _stop_error: ExploreError | None = attrs.field(default=None, init=False)

    def run(
        self, scenarios: Sequence[Scenario], scores: list[Score]
    ) -> Generator[Score, None, None]:
        """Fill `scores` as the trials end, and yield each when it is complete."""
        commands = {scenario: self._command_for(scenario) for scenario in scenarios}
        by_scenario = {
            each: Score(name=each.name, task=each.task, min_pass=self._min_pass)
            for each in scenarios
        }
        scores += by_scenario.values()
        jobs = Jobs[Scenario, Trial](lambda each: self._run_trial(each, commands[each]), lambda: 0)
        jobs.max_running = jobs.max_awake = self._settings.jobs or 1
        with contextlib.ExitStack() as cleanup:
            for command in commands.values():
                cleanup.callback(command.close)
            cleanup.callback(jobs.close)
            cleanup.callback(self._stop_trials)
            for scenario, trial, _ in jobs.map(s for s in scenarios for _ in range(self._trials)):
                score = by_scenario[scenario]
                score.add(trial)
                if score.trials == self._trials:
                    score.is_complete = True
                    commands[scenario].close()
                    yield score

    def _command_for(self, scenario: Scenario) -> Command:
        command, tenants = self._command, dict(self._command.tenants)
        if scenario.world is not None:
            tenants[_tenant_of(command)] = scenario.world
        uses_operations_api = any(
            name != "*" and matches_any(name, backend.OPERATIONS) for name in scenario.operations
        )
        return attrs.evolve(
            command,
            tenants=tenants,
            ops=command.ops or bool(tenants) or uses_operations_api,
            variables={"OPSIM_TASK": scenario.task},
        )

    def _run_trial(self, scenario: Scenario, command: Command) -> Trial:
        agent = _Agent(command=command, scenario=scenario)
        self._running.add(runner := Runner(agent, self._settings))
        try:
            if self._stop_error:
                raise self._stop_error
            history = runner.run(Schedule())
        finally:
            self._running.discard(runner)
        history.remember_secrets()
        tenant = str(_tenant_of(command))
        return judge(
            scenario, history, tenant=tenant, rules=agent.rules, vocabulary=self._vocabulary
        )

    def _stop_trials(self) -> None:
        self._stop_error = ExploreError("the evaluation was stopped", "Run it again.")
        for runner in list(self._running):
            runner.abandon(self._stop_error)


def _tenant_of(command: Command) -> TenantId:
    return next(iter(command.tenants), TenantId(SEEDED_TENANT))
