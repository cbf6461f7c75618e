"""`opsim record`."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import click

from opsim.cli.options import StrictCommand
from opsim.cli.standins import host_options, load_options, masking_options
from opsim.clients.attached import Attached
from opsim.clients.commands import DEFAULT_SETTLE_S
from opsim.interception import Hosts, check_command
from opsim.journal.timeline import counted
from opsim.masking import mask
from opsim.standin import Config
from opsim.standin.config import DEFAULT_FILE
from opsim.standin.recording import Recording
from opsim.testing import Sandbox

_OPERATIONS_SHOWN = 10


@click.command("record", cls=StrictCommand, context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--config", metavar="FILE", help="Name the corpora here.  [default: opsim.yaml]")
@click.option("--folder", metavar="DIR", help="Put them here.  [default: recordings, beside it]")
@click.option("--overwrite", is_flag=True, help="Replace what was recorded for a host before.")
@host_options
@masking_options
@click.pass_context
def command(context: click.Context, /, **options: Any) -> None:
    """Run COMMAND once, for real, and record its web calls for `opsim explore` and `opsim run`.

    Each host gets a corpus, with the secrets masked. opsim exits with COMMAND's status.
    """

    check_command(options["argv"])
    file = Path(options["config"] or DEFAULT_FILE)
    _, options = load_options(context, None if file.exists() else Config())
    folder = Path(options["folder"] or file.parent / "recordings")
    recording = Recording(file, folder, overwrite=options["overwrite"])
    recording.keep(
        alwaysMask=options["always_mask"],
        neverMask=options["never_mask"],
        **{name: options[name] for name in ("block", "pass")},
    )
    hosts = Hosts.parse(block=options["block"], passed=options["pass"])
    recording.note_secrets(os.environ, options["argv"])
    with contextlib.ExitStack() as stack:
        stack.callback(recording.replace_earlier)
        box = stack.enter_context(Sandbox(config=Config()))
        box.interceptor.discover = lambda origin: box.standin(recording.standin_for(origin))
        variables = os.environ | box.interceptor.environment(hosts)
        with Attached(options["argv"], variables) as program:
            _wait_for(program, box)
        box.settle(timeout_s=300)
    click.echo(mask("\n".join(_summary(recording, file, box, program.status))), err=True)
    context.exit(program.status or 0)


def _summary(recording: Recording, file: Path, box: Sandbox, status: int | None) -> list[str]:
    lines = []
    for name, path in recording.files.items():
        if name in recording.kept:
            lines.append(f"No call to {name} got a reply, so {path} is as it was")
            continue
        counts = recording.counts(name)
        lines.append(f"Recorded {counted(sum(counts.values()), 'call')} to {name} in {path}")
        lines += [f"  {count:>4}  {each}" for each, count in counts.items()][:_OPERATIONS_SHOWN]
        if (failed := len(box.journal.calls(f"{name}:*")) - sum(counts.values())) > 0:
            lines.append(f"  {counted(failed, 'call')} got no reply from it")
    if refusal := box.interceptor.refusals.explain():
        lines.append(f"Not recorded: {refusal[0]}.")
    if recording.files:
        lines.append(f"{file} names them. Read the files before you commit them.")
    else:
        lines.append(
            "Recorded nothing: no web call came, or only to loopback, which is left alone."
        )
    if status:
        lines.append(f"The command exited with {status}, so calls may be missing.")
    return lines


def _wait_for(program: Attached, box: Sandbox) -> None:
    """Wait for the program, and for what it leaves running until that makes no more calls."""

    busy_s, last_seq = time.monotonic(), box.journal.last_seq
    while not program.is_over and time.monotonic() - busy_s < DEFAULT_SETTLE_S:
        is_busy = program.status is None or box.rig.traffic.in_flight
        program.wait()
        if is_busy or box.journal.last_seq != last_seq:
            busy_s, last_seq = time.monotonic(), box.journal.last_seq
