"""Named sets of strategies and corpus files, so that one test runs against any of them."""

from pathlib import Path
from typing import Any

import attrs

from opsim.corpus import Choice, read_choice
from opsim.documents import DocumentError, StrPath, as_list, as_mapping, errors_of, read_versioned
from opsim.simulation.structuring import spelling
from opsim_contracts.constraints import quote
from opsim_contracts.wire import BY_HAND, suggestion

DEFAULT_FILE = "opsim-profiles.yaml"


@attrs.frozen(kw_only=True)
class Profile:
    corpus: tuple[Path, ...] = ()
    strategies: dict[str, Choice] = attrs.Factory(dict)
    capture: Path | None = None


@attrs.frozen(kw_only=True)
class _ProfileSpec:
    corpus: Any = None
    strategies: Any = None
    capture: str | None = None


@attrs.frozen(kw_only=True)
class _FileSpec:
    version: int
    profiles: Any


def read_profile(path: StrPath, name: str) -> Profile:
    """One profile. All are checked, so that a mistake shows on the day that it is made."""
    if not Path(path).exists():
        raise DocumentError(path, f"there is no such file to define the profile {quote(name)}")
    document = read_versioned(path, _FileSpec)
    profiles = {}
    with errors_of(path):
        for label, value in as_mapping(document.profiles, "profiles").items():
            with errors_of(path, f"profile {label}"):
                profiles[label] = _profile({} if value is None else value, Path(path).parent)
    if (found := spelling(name, profiles)) is None:
        raise DocumentError(path, f"it has no profile {quote(name)}; {suggestion(name, profiles)}")
    return profiles[found]


def _profile(value: Any, folder: Path) -> Profile:
    spec = BY_HAND.read(value, _ProfileSpec)
    # Read as absent, an empty `corpus:` would send the calls to the real object.
    if empty := [name for name, given in value.items() if given is None]:
        raise ValueError(f"{empty[0]} is empty; fill it in or remove it")
    files = BY_HAND.read(as_list(spec.corpus), tuple[str, ...], name="corpus")
    strategies = {}
    for method, strategy in as_mapping(spec.strategies, "strategies").items():
        try:
            strategies[method] = read_choice(strategy)
        except ValueError as error:
            raise ValueError(f"{method}: {error}") from None
    return Profile(
        corpus=tuple(folder / file for file in files),
        strategies=strategies,
        capture=None if spec.capture is None else folder / spec.capture,
    )
