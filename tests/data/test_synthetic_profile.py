import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "profiles"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "example")


def test_the_examples_tests_pass_on_generated_data_without_the_real_service(folder):
    with (folder / "billing.py").open("a") as billing:
        billing.write("\nPricingService.quote = None\n")
    command = [sys.executable, "-m", "pytest", "--opsim-profile", "synthetic"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "4 passed" in done.stdout, done.stdout + done.stderr


def test_the_examples_file_is_what_its_script_writes(folder):
    def undated(folder):
        return re.sub(r"(recordedAt|captured):.*", "", (folder / "synthetic.yaml").read_text())

    (folder / "synthetic.yaml").unlink()
    subprocess.run([sys.executable, "generate.py"], cwd=folder, check=True)
    assert undated(folder) == undated(EXAMPLE)
