import subprocess
import sys

from tests.support import ROOT, needs_local_postgres


@needs_local_postgres
def test_acknowledged_writes_exist_exactly_once_after_faults_and_sigkills():
    command = [sys.executable, ROOT / "benchmarks/soak.py", "--seconds", "0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2 kills of PostgreSQL\n  2 kills of opsim" in done.stdout
