"""Runs the examples in the README and in docs/, each page in an empty folder of its own."""

import doctest
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import settings
from sybil import Region, Sybil
from sybil.parsers.markdown import CodeBlockParser, PythonCodeBlockParser, SkipParser

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent
FILE_BLOCK = re.compile(r"^(<!-- file: (\S+) -->)\n+```\w*\n(.*?)^```$", re.MULTILINE | re.DOTALL)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def parse_files(document):
    """`<!-- file: NAME -->` above a block saves that block for the examples below it."""
    for block in FILE_BLOCK.finditer(document.text):
        yield Region(*block.span(1), (Path(block[2]), block[3]), save_file)


def save_file(example):
    path, content = example.parsed
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def run_console(example):
    """Run each `$ ` line, and compare its standard output with the lines below it."""
    for command, expected in re.findall(
        r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", example.parsed, re.MULTILINE
    ):
        done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=120)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(expected, done.stdout, flags), (
            f"$ {command}\n{done.stdout}{done.stderr}"
        )
        assert expected or done.returncode == 0, f"$ {command}\n{done.stderr}"


def run_doctest(example):
    test = doctest.DocTestParser().get_doctest(example.parsed, {}, example.path, None, example.line)
    test.globs, report = example.namespace, []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)


def enter_empty_folder(namespace):
    namespace["_folder"] = folder = tempfile.TemporaryDirectory()
    Path(folder.name, "examples").symlink_to(ROOT / "examples")
    os.chdir(folder.name)


def leave_folder(namespace):
    os.chdir(ROOT)
    namespace["_folder"].cleanup()


pytest_collect_file = Sybil(
    parsers=[
        parse_files,
        SkipParser(),
        PythonCodeBlockParser(),
        CodeBlockParser("pycon", run_doctest),
        CodeBlockParser("console", run_console),
    ],
    patterns=["README.md", "docs/*.md"],
    setup=enter_empty_folder,
    teardown=leave_folder,
).pytest()
