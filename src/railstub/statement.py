"""The statement: one JSON line on standard output for each payment, written before its reply."""

import os
import sys

import click

from opsim_contracts import Payment, wire


class Statement:
    def __init__(self) -> None:
        self._unwritten = bytearray()

    def add(self, payment: Payment) -> None:
        self._unwritten += wire.dumps(payment) + b"\n"

    def write(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(sys.stdout.fileno(), self._unwritten)]
        except OSError as error:
            # A payment that no statement shows could never be reconciled.
            click.echo(f"Error: cannot write the statement: {error.strerror}", err=True)
            os._exit(1)
