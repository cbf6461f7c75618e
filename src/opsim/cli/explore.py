"""`opsim explore`."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import click

from opsim.cli.clients import client_for, client_options, remember_secrets, settings_for
from opsim.cli.options import StrictCommand
from opsim.cli.progress import showing_progress
from opsim.cli.standins import given_flags, load_options, standin_options
from opsim.cli.verdicts import (
    EXIT_STATUS,
    REPORT_FILE,
    UNFINISHED,
    interrupt_on_signals,
    unknown_from,
)
from opsim.clients import Command
from opsim.clients.commands import mask_own_command
from opsim.documents import write_atomically
from opsim.explore import Finding, Report, Unknown
from opsim.explore.judge import Allowed
from opsim.explore.runner import Runner
from opsim.explore.search import Progress, Search
from opsim.explore.settings import parse_shard
from opsim.json_text import dump_json
from opsim.standin import Config
from opsim.views.report_data import as_junit
from opsim.views.report_text import indented, of_report

# The options that affect a run or its verdict, and so belong in a replay line.
_REPLAYED = (
    *("ops", "before_each", "check", "allow", "run_timeout", "settle"),
    *("openapi", "corpus", "upstream", "read", "validate", "key", "idempotency_header"),
    *("restart", "must_finish", "workers", "pause", "tenant"),
    *("block", "pass", "real_writes", "service", "ready"),
    *("config", "api", "state", "always_mask", "never_mask"),
)


def _shard(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    try:
        return parse_shard(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _report_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Write a placeholder report at once, so that a bad path fails before the search."""
    if path:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_files(context, Report(unknowns=[UNFINISHED]), {str(option.name): path})
        except OSError as error:
            raise click.BadParameter(f"cannot write {path}: {error.strerror}") from None
    return path


class _ExploreCommand(StrictCommand):
    """Even a usage error gives a report, in every format that was asked for."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        as_json = "--json" in args[: args.index("--") if "--" in args else None]
        ctx.meta["words"] = ["opsim", "explore", *args]
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            unknown = Unknown(reason=error.format_message(), settle="Correct the command line.")
            _write_files(ctx, report := Report(unknowns=[unknown]), ctx.params)
            if as_json:
                click.echo(dump_json(report.to_json()))
            raise


@click.command("explore", cls=_ExploreCommand, context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--depth", type=click.IntRange(1, 100), default=2, help="Faults per schedule.  [default: 2]"
)
@click.option("--fault", multiple=True, help="Also try this, such as throttle or late.")
@click.option("--replay", metavar="SCHEDULE", help="Run one schedule, and show the output.")
@click.option("--check", metavar="COMMAND", help="Judge each run, given as JSON on stdin.")
@click.option("--allow", metavar="CHECK[:GLOB]", multiple=True, help="Turn a check off.")
@click.option("--restart", is_flag=True, help="Also crash it, and run it again until it succeeds.")
@click.option("--must-finish", is_flag=True, help="Report giving up after a brief fault.")
@click.option("--workers", type=click.IntRange(1, 16), default=1, help="Race this many copies.")
@click.option(
    "--pause",
    type=float,
    default=0,
    help="Seconds for which a held worker stands still. Set it longer than your lease.",
)
@click.option("--exhaustive", is_flag=True, help="Also try the schedules that are equivalent.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first finding.")
@click.option("--max-time", type=float, help="Stop after this many seconds.")
@click.option("--run-timeout", type=float, help="Seconds.  [default: from the clean run]")
@click.option("--max-runs", type=click.IntRange(1), help="Stop after this many schedules.")
@click.option(
    "--jobs", type=click.IntRange(1, 16), help="Schedules at once.  [default: as many as fit]"
)
@click.option(
    "--shard", metavar="I/N", default="1/1", callback=_shard, help="Search one part of N."
)
@client_options
@click.option("--real-writes", is_flag=True, help="Explore an upstream that is far away.")
@standin_options
@click.option("--json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--junit", type=REPORT_FILE, callback=_report_file, is_eager=True, help="Write JUnit XML here."
)
@click.option(
    "--html", type=REPORT_FILE, callback=_report_file, is_eager=True, help="Write a page here."
)
@click.pass_context
def command(context: click.Context, /, **options: Any) -> None:
    """Find the schedule of faults that makes COMMAND do something twice, or not at all.

    COMMAND's calls to an API's own hosts reach its stand-in, and other hosts are refused. The
    doubles are also at OPSIM_URL, RAILSTUB_URL and each API's NAME_URL. Its exit status 0 means
    "all done", and any other "I gave up". opsim exits with 0 if it held, 1 if it is broken, and 2
    if that is unknown.
    """
    interrupt_on_signals()
    search = None
    try:
        config, options = load_options(context)
        remember_secrets(options["argv"])
        replayed = list(_replay_options(context, options))
        client = client_for(config, options, own_check=options["check"], replay_options=replayed)
        with (
            contextlib.closing(client),
            showing_progress(
                is_replay=options["replay"] is not None, as_json=options["json"]
            ) as progress,
        ):
            search = _search_for(config, options, client, progress)
            report, failure = search.run(), None
    except (KeyboardInterrupt, Exception) as error:
        failure = unknown_from(error)
        if search:
            search.tally.mark_incomplete(failure.reason, failure.settle)
        report = search.tally.report() if search else Report(unknowns=[failure])
        click.echo(f"Error: {indented(failure.reason, '', 200)}\n{failure.settle}", err=True)
    if options["json"]:
        click.echo(dump_json(report.to_json()))
    elif failure is None or report.trials or report.findings:
        click.echo(of_report(report, with_findings=options["replay"] is not None))
    _write_files(context, report, options)
    context.exit(EXIT_STATUS[report.verdict])


def _search_for(
    config: Config, options: dict[str, Any], client: Command, progress: Progress | None
) -> Search:
    if client.must_run_alone and (options["jobs"] or 1) > 1:
        why = (
            "there is one --service"
            if options["service"]
            else "--before-each would reset state under the others"
        )
        click.echo(f"Running one job: {why}.", err=True)

    def show(finding: Finding) -> None:
        """Print it at once, except in a replay, which prints the client's output first."""
        if options["replay"] is None:
            click.echo(str(finding), err=options["json"])

    try:
        settings = settings_for(
            config,
            options,
            depth=options["depth"],
            faults=options["fault"],
            allow=Allowed.parse(options["allow"]),
            replay=options["replay"],
            max_runs=options["max_runs"],
            run_timeout_s=options["run_timeout"],
            restart=options["restart"],
            must_finish=options["must_finish"],
            workers=options["workers"],
            pause_s=options["pause"],
            exhaustive=options["exhaustive"],
            fail_fast=options["fail_fast"],
            max_time_s=options["max_time"],
            jobs=options["jobs"],
            shard=options["shard"],
        )
        return Search(Runner(client, settings), settings, progress, show)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _replay_options(context: click.Context, options: dict[str, Any]) -> Iterator[str]:
    # The depth limits the restarts, and the faults from which a client must recover.
    replayed = _REPLAYED + ("depth",) * (options["restart"] or options["must_finish"])
    given = given_flags(context)
    for option in context.command.params:
        if option.name in replayed and option.name in given:
            value = given[option.name]
            if isinstance(value, bool):
                yield option.opts[0] if value else option.secondary_opts[0]
            else:
                for item in value if isinstance(value, tuple) else [value]:
                    yield from (
                        option.opts[0],
                        f"{item:g}" if isinstance(item, float) else str(item),
                    )


def _write_files(context: click.Context, report: Report, options: dict[str, Any]) -> None:
    words = context.meta["words"]
    # After a usage error `argv` may be unset. With no `--` either, mask it all as the program's.
    program = options.get("argv") or words[words.index("--") if "--" in words else 0 :]
    report = attrs.evolve(report, command=shlex.join(mask_own_command(words, program)))
    if isinstance(junit := options.get("junit"), Path):
        write_atomically(junit, as_junit(report))
    if isinstance(html := options.get("html"), Path):
        from opsim.views.report_page import render_page

        write_atomically(html, render_page(report))
