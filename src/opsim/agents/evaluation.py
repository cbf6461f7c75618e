"""Trials of an agent on scenarios, through the explorer's runner."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from opsim.agents.judge import judge_trial
from opsim.agents.scenarios import Scenario
from opsim.agents.scores import Score
from opsim.agents.vocabulary import Vocabulary
from opsim.backend import OPERATIONS
from opsim.faults import ActiveRule
from opsim.model import Ending, matches_any
from opsim.run import Command, Life, Order, Runner
from opsim.search import Inquiry, Width, asks_for, drive
from opsim.standin import Config
from opsim.world import SEEDED_TENANT, Sandbox
from opsim_contracts import TenantId

__all__ = ["Evaluation"]


@attrs.define(kw_only=True)
class _Agent:
    """The client of one trial: the user's command, under a scenario's rules."""

    _command: Command
    _scenario: Scenario
    rules: list[ActiveRule] = attrs.field(factory=list)
    is_command: bool = True
    must_run_alone: bool = False
    is_sealed: bool = False
    why_not_private: str | None = None
    can_fork: bool = False
    has_check: bool = False

    def prepare(self, life: Life) -> None:
        self._command.prepare(life)
        self.rules = list(map(life.box.faults.install, self._scenario.rules))

    def run(self, life: Life) -> Ending:
        return self._command.run(life)

    def check(self, box: Sandbox, describe_run: Callable[[], dict[str, Any]]) -> str | None:
        extra = {"scenario": self._scenario.name, "task": self._scenario.task}
        return self._command.check(box, lambda: describe_run() | extra)

    def replay_line(self, schedule: str) -> str:
        return self._command.replay_line(schedule)


@attrs.define(kw_only=True)
class Evaluation:
    _command: Command
    _config: Config
    _vocabulary: Vocabulary
    _trials: int
    _min_pass: float
    _on_score: Callable[[Score], object]
    """Gets each score when it is complete."""

    def run(self, scenarios: Sequence[Scenario], scores: list[Score]) -> None:
        """Fill `scores` as the trials end."""
        commands = {scenario: self._command_for(scenario) for scenario in scenarios}
        scores += (Score(name=s.name, task=s.task, min_pass=self._min_pass) for s in scenarios)
        trials = self._inquire(commands, dict(zip(scenarios, scores, strict=True)))
        drive(trials, Runner(self._command, self._config))

    def _inquire(
        self, commands: dict[Scenario, Command], scores: dict[Scenario, Score]
    ) -> Inquiry[None]:
        trials = [
            (s, _Agent(command=commands[s], scenario=s))
            for s in commands
            for _ in range(self._trials)
        ]
        jobs = 1 if self._command.must_run_alone else self._config.options.jobs or 1
        asks = asks_for([Order(client=agent) for _, agent in trials], Width(jobs, jobs))
        for (scenario, agent), ask in zip(trials, asks, strict=True):
            history, score = (yield ask), scores[scenario]
            history.remember_secrets()
            tenant = str(_tenant_of(commands[scenario]))
            score.add(judge_trial(scenario, history, tenant, agent.rules, self._vocabulary))
            if score.trials == self._trials:
                score.is_complete = True
                self._on_score(score)

    def _command_for(self, scenario: Scenario) -> Command:
        command, tenants = self._command, dict(self._command.tenants)
        if scenario.world is not None:
            tenants[_tenant_of(command)] = scenario.world
        uses_operations_api = any(
            name != "*" and matches_any(name, OPERATIONS) for name in scenario.operations
        )
        return attrs.evolve(
            command,
            tenants=tenants,
            ops=command.ops or bool(tenants) or uses_operations_api,
            variables={"OPSIM_TASK": scenario.task},
        )


def _tenant_of(command: Command) -> TenantId:
    return next(iter(command.tenants), TenantId(SEEDED_TENANT))
