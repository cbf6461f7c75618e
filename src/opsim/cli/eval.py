"""`opsim eval`."""

import contextlib
from typing import Any

import click

from opsim.agents.evaluation import Evaluation
from opsim.agents.scenarios import read_scenarios
from opsim.agents.scores import Scores
from opsim.agents.vocabulary import Vocabulary
from opsim.cli.clients import client_for, client_options, remember_secrets, settings_for
from opsim.cli.options import StrictCommand
from opsim.cli.standins import load_options, standin_options
from opsim.cli.verdicts import (
    EXIT_STATUS,
    REPORT_FILE,
    UNFINISHED,
    interrupt_on_signals,
    unknown_from,
)
from opsim.documents import write_atomically
from opsim.errors import SetupError
from opsim.explore.jobs import MAX_JOBS
from opsim.json_text import dump_json
from opsim.views import scores as views


class _EvalCommand(StrictCommand):
    """click takes only one list of arguments, so the agent's words are split off first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["argv"] = tuple(args[end + 1 :])
        try:
            return super().parse_args(ctx, args[:end])
        except click.UsageError as error:
            if "--json" in args[:end]:
                click.echo(dump_json(views.as_json(Scores(unknown=unknown_from(error)))))
            raise


def _fraction(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if not 0 < value <= 1:
        raise click.BadParameter(f"must be above 0 and at most 1, such as 0.8, not {value:g}")
    return value


@click.command("eval", cls=_EvalCommand)
@click.argument("paths", metavar="PATH... -- COMMAND...", nargs=-1, required=True)
@click.option(
    "--trials", type=click.IntRange(1, 1000), default=3, help="Per scenario.  [default: 3]"
)
@click.option(
    "--min-pass",
    type=float,
    default=1.0,
    callback=_fraction,
    help="The share of each scenario's trials that must pass.  [default: 1.0]",
)
@click.option("--check", metavar="COMMAND", help="Also judge each trial, given as JSON on stdin.")
@click.option("--jobs", type=click.IntRange(1, MAX_JOBS), default=1, help="Trials at once.")
@click.option("--run-timeout", type=float, default=300, help="Seconds per trial.  [default: 300]")
@client_options
@click.option("--real-writes", is_flag=True, help="Write to an upstream that is far away.")
@standin_options
@click.option("--json", is_flag=True, help="Print the scores as JSON.")
@click.option("--junit", type=REPORT_FILE, help="Write JUnit XML here.")
@click.option("--html", type=REPORT_FILE, help="Write a self-contained page here.")
@click.pass_context
def command(context: click.Context, /, **options: Any) -> None:
    """Run the agent COMMAND on each scenario, in a clean world, and score what it really did.

    A PATH is a scenario's file, a folder of them, `builtin` or `builtin/NAME`. COMMAND finds its
    task in OPSIM_TASK, and its tools in the file at OPSIM_MCP_CONFIG. Name its model's host with
    --pass. opsim exits with 0 if every scenario reaches --min-pass, 1 if one does not, and 2 if
    there is no verdict.
    """
    interrupt_on_signals()
    scores = Scores()
    try:
        config, options = load_options(context)
        _write_files(Scores(unknown=UNFINISHED), options)  # a bad path fails before the trials
        if not (argv := context.meta["argv"]):
            raise click.UsageError("give the agent's command after --")
        remember_secrets(argv)
        vocabulary = Vocabulary(config, ops=options["ops"] is not False)
        scenarios = read_scenarios(options["paths"], vocabulary)
        agent = client_for(config, options | {"argv": argv}, own_check=options["check"])
        if agent.must_run_alone and options["jobs"] > 1:
            click.echo("Running one job: --before-each and --service share state.", err=True)
        jobs = 1 if agent.must_run_alone else options["jobs"]
        settings = settings_for(config, options, run_timeout_s=options["run_timeout"], jobs=jobs)
        evaluation = Evaluation(
            command=agent,
            settings=settings,
            vocabulary=vocabulary,
            trials=options["trials"],
            min_pass=options["min_pass"],
        )
        finished = evaluation.run(scenarios, scores.scenarios)
        with contextlib.closing(agent), contextlib.closing(finished):
            for score in finished:
                click.echo(views.of_score(score), err=options["json"])
    except (KeyboardInterrupt, Exception) as error:
        scores.unknown = unknown_from(error)
        click.echo(f"Error: {views.of_unknown(scores)}", err=True)
    if options["json"]:
        click.echo(dump_json(views.as_json(scores)))
    elif scores.scenarios:
        click.echo(views.summary(scores))
    _write_files(scores, options)
    context.exit(EXIT_STATUS[scores.verdict])


def _write_files(scores: Scores, options: dict[str, Any]) -> None:
    for name, render in (("junit", views.as_junit), ("html", views.as_page)):
        if path := options[name]:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, render(scores))
            except OSError as error:
                options[name] = None  # or writing the report of this error would fail again
                raise SetupError(f"cannot write {path}: {error.strerror}") from None
