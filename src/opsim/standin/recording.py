"""The files that `opsim record` writes: a corpus for each host, and an opsim.yaml naming them."""

import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from yarl import URL

from opsim.corpus import read_corpus_file
from opsim.documents import VERSION, DocumentError, read_text, write_atomically
from opsim.errors import SetupError
from opsim.interception import WEB_PORTS, host_of
from opsim.masking import Masking, Placeholders, remember
from opsim.standin.app import Standin
from opsim_contracts.wire import fold

_MAX_NAME_LENGTH = 56


class Recording:
    def __init__(self, config: Path, folder: Path, *, overwrite: bool) -> None:
        """Raises SetupError, before any real call is made, if the files cannot be written."""
        self._config, self._folder = config, folder
        self.files: dict[str, Path] = {}
        """The corpus file of each API, by the API's name."""
        self._replacements: dict[str, Path] = {}
        """For each API that has a recording already, the temporary file for its new one."""
        self.kept: set[str] = set()
        """The APIs whose earlier recording stays, because no call got a reply."""
        from ruamel.yaml import YAML

        self._yaml = YAML()  # which keeps the user's comments
        self._placeholders = Placeholders()
        self._masking_options: dict[str, Any] = {}
        earlier = [path for path in (config, *sorted(folder.glob("*.yaml"))) if path.exists()]
        if earlier and not overwrite:
            raise SetupError(
                f"{earlier[0]} exists already. --overwrite replaces the recording of each host "
                "that answers, and keeps the rest; --config and --folder name other places"
            )
        for place in (config.absolute().parent, folder.absolute()):
            nearest = next(path for path in (place, *place.parents) if path.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise SetupError(f"cannot write in {nearest}")
        text = read_text(config) if config.exists() else f"version: {VERSION}"
        self._document = self._yaml.load(text)

    def keep(self, **lists: Iterable[str]) -> None:
        """Store the settings that a replay also needs in opsim.yaml, under these names."""
        for name, values in lists.items():
            if values:
                self._document[_existing_spelling(self._document, name)] = list(
                    dict.fromkeys(values)
                )
        always, never = lists.get("alwaysMask", ()), lists.get("neverMask", ())
        self._masking_options = {"always_mask": always, "never_mask": never}
        # Shared by all hosts: a token that one issues and another receives needs one placeholder.
        self._placeholders = Placeholders(Masking(always, never))

    def note_secrets(self, variables: Mapping[str, str], argv: Sequence[str]) -> None:
        """Learn the secrets given to the program, which may send them under harmless names."""
        remember(variables)
        self._placeholders.hide_evident(list(argv))

    def standin_for(self, origin: URL) -> Standin:
        """Make a stand-in that forwards to this origin and records, and add it to opsim.yaml."""
        host = str(origin.with_host(host_of(origin)).host_subcomponent)
        address = host if origin.port in WEB_PORTS else f"{host}:{origin.port}"
        name = self._unused_name(address)
        file = capture = self._folder / f"{name}.yaml"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if file.exists():
                capture = file.with_stem(f"{name}+new")
                capture.unlink(missing_ok=True)
            standin = Standin(
                name=name,
                upstream=str(origin),
                capture=capture,
                hosts=[address],
                placeholders=self._placeholders,
                **self._masking_options,
            )
            self.files[name] = file
            self._replacements |= {name: capture} if capture != file else {}
            self._add_to_config(name, address, file)
        except OSError as error:
            raise DocumentError(error.filename or file, error.strerror) from None
        return standin

    def replace_earlier(self) -> None:
        """Replace the earlier recordings with the new ones. Call this after the last call."""
        for name, capture in self._replacements.items():
            if read_corpus_file(capture):
                capture.replace(self.files[name])
            else:
                capture.unlink()
                self.kept.add(name)

    def counts(self, name: str) -> dict[str, int]:
        """How many calls to each operation this API's file holds."""
        methods = read_corpus_file(self.files[name])
        return {operation: len(entries) for operation, (_, entries) in methods.items()}

    def _unused_name(self, address: str) -> str:
        name = re.sub(r"[^\w.]", "-", address)[:_MAX_NAME_LENGTH]
        name = name if name[0].isalpha() and "." in name else f"host-{name}"
        taken = {re.sub(r"\W", "_", other) for other in self.files}
        names = (f"{name}-{number}" if number > 1 else name for number in range(1, len(taken) + 2))
        return next(name for name in names if re.sub(r"\W", "_", name) not in taken)

    def _add_to_config(self, name: str, address: str, file: Path) -> None:
        key = _existing_spelling(self._document, "apis")
        apis = self._document[key] = self._document.get(key) or {}
        api = apis[name] = apis.get(name) or {}
        hosts = _existing_spelling(api, "hosts")
        api[hosts] = api.get(hosts) or [address]
        api[_existing_spelling(api, "corpus")] = os.path.relpath(file, self._config.parent)
        self._yaml.dump(self._document, text := io.StringIO())
        self._config.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._config, text.getvalue())


def _existing_spelling(mapping: dict[str, Any], name: str) -> str:
    """The key as the user has written it, such as `always_mask` for `alwaysMask`."""
    return next((key for key in mapping if fold(str(key)) == fold(name)), name)
