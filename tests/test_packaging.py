import ast
import configparser
import importlib
import re
import sys
from importlib import metadata

import pytest

from opsim.documents import read_document
from tests.support import ROOT, run


def test_setup_cfg_lists_every_package():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    folders = (path.parent.relative_to(ROOT / "src") for path in ROOT.glob("src/**/__init__.py"))
    found = {".".join(folder.parts) for folder in folders}
    renamed = {"opsim.sql", "opsim_contracts"}
    assert set(config["options"]["packages"].split()) == found - {"contracts"} | renamed


def test_project_keeps_its_own_contracts_folder(tmp_path):
    (tmp_path / "contracts").mkdir()
    (tmp_path / "contracts/lease.py").write_text("print('theirs')")
    assert run("contracts.lease", cwd=tmp_path).stdout == "theirs\n"
    (tmp_path / "contracts/__init__.py").touch()
    assert run("opsim", "explore", "--help", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("folder", ["contracts", "tests/contracts"])
def test_fixtures_work_beside_a_package_called_contracts(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "__init__.py").write_text("THEIRS = True")
    (tmp_path / folder / "test_it.py").write_text(
        "from contracts import THEIRS\n"
        "def test_it(opsim_sandbox):\n"
        "    assert THEIRS and opsim_sandbox.rail.url\n"
    )
    assert "1 passed" in run("pytest", "-q", cwd=tmp_path).stdout


def test_compose_publishes_on_loopback_only_and_never_the_database():
    compose = read_document(ROOT / "infra/compose.yaml")
    published = [
        port for service in compose["services"].values() for port in service.get("ports", [])
    ]
    assert published == ["127.0.0.1:8082:8082", "127.0.0.1:8090:8090"]
    (network,) = compose["services"]["postgres"]["networks"]
    assert compose["networks"][network]["internal"]


def test_compose_needs_no_variable():
    """Compose fills in the whole file for every command, `down` included."""
    assert not re.search(r"\$\{\w+:?\?", (ROOT / "infra/compose.yaml").read_text())


def imports():
    """Each import in the source, as the file, the module, and the names taken from it."""
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and not node.level:
                yield path, node.module, [alias.name for alias in node.names]
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name, []) for alias in node.names)


def test_every_package_that_is_imported_is_declared():
    def normal(name):
        return re.sub(r"[-_.]", "-", name).lower()

    declared = {normal(re.match(r"[\w.-]+", each)[0]) for each in metadata.requires("opsim")}
    providers = metadata.packages_distributions()
    own = {"opsim", "railstub", "opsim_contracts", "compression", *sys.stdlib_module_names}  # 3.14
    # What is preloaded into a client only adapts the libraries that the client has.
    used = {
        module.partition(".")[0] for path, module, _ in imports() if "preload" not in path.parts
    }
    assert [m for m in used - own if declared.isdisjoint(map(normal, providers.get(m, [m])))] == []


def test_packages_are_entered_through_their_public_names():
    hidden = []
    for path, module, names in imports():
        top, *inner = module.split(".")
        if top != "opsim" or not inner or inner[0] == path.relative_to(ROOT / "src").parts[1]:
            continue
        public = getattr(importlib.import_module(module), "__all__", None)
        is_inside = len(inner) > 1 and public is None and inner[0] != "wire"
        packages = {name for name in names if (ROOT / "src/opsim" / inner[0] / name).is_dir()}
        if is_inside or not set(names) - packages <= set(public or names):
            hidden.append(f"{path.name} takes {names} from {module}")
    assert not hidden, "\n".join(hidden)
