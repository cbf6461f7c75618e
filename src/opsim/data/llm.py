"""Fills a method's corpus with entries that a language model writes."""

import inspect
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from opsim.corpus import Corpus, CorpusEntry
from opsim.data.populate import PopulationError, method_of, schemas_of
from opsim.data.schemas import compile_schema, explain
from opsim.documents import parse_json
from opsim.masking import mask
from opsim.values import freeze, plain
from opsim_contracts.constraints import quote
from opsim_contracts.wire import InvalidInputError

_EXAMPLES_SHOWN = 3
_PROBLEMS_SHOWN = 10
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_START = re.compile(r'\[\s*\{|\{\s*"')


def populate_with_llm(
    corpus: Corpus,
    complete: Callable[[str], str],
    count: int,
    *,
    hint: str = "",
    attempts: int = 3,
    tenant: object = None,
) -> list[CorpusEntry]:
    """Add `count` entries, or none. `complete` gets at most `attempts` prompts."""
    if attempts < 1:
        raise PopulationError(f"attempts must be 1 or more, not {attempts}")
    conversation = _Conversation(corpus, count, hint, None if tenant is None else str(tenant))
    for _ in range(attempts):
        if conversation.missing:
            reply = complete(conversation.prompt())
            if not isinstance(reply, str):
                if inspect.iscoroutine(reply):
                    reply.close()
                raise TypeError(
                    f"complete must return the reply's text, not {type(reply).__name__}"
                )
            conversation.review(reply)
    if conversation.missing:
        raise PopulationError(
            f"{corpus.name}: nothing was added, since {attempts} replies gave "
            f"{len(conversation.accepted)} valid entries of {count}. In the last: "
            + "; ".join(conversation.problems)
        )
    return [corpus.add(input, output, tenant=tenant) for input, output in conversation.accepted]


class _Conversation:
    """Writes each prompt, and collects the valid entries of each reply."""

    def __init__(self, corpus: Corpus, count: int, hint: str, tenant: str | None) -> None:
        self._name, self._count, self._hint = corpus.name, count, hint
        self._method = method_of(corpus, count)
        sides = zip(("input", "output"), schemas_of(self._method, corpus.name), strict=True)
        self._schemas = dict(sides)
        self._validators = {side: compile_schema(schema) for side, schema in self._schemas.items()}
        # Only what this tenant may see: the prompt can leave the machine, and shapes the entries.
        self._existing = [(e.input, e.output) for e in corpus.visible_to(tenant) if e.error is None]
        self._seen = set(map(freeze, self._existing))
        self.accepted: list[tuple[Any, Any]] = []
        self.problems: list[str] = []

    @property
    def missing(self) -> int:
        return self._count - len(self.accepted)

    def prompt(self) -> str:
        shown = self._existing[-_EXAMPLES_SHOWN:] + self.accepted[-_EXAMPLES_SHOWN:]
        examples = [{"input": mask(plain(i)), "output": mask(plain(o))} for i, o in shown]
        sections = {
            f"Write realistic test data for the method {self._name}.": " ",
            "What it does:": inspect.getdoc(self._method.function),
            "JSON Schema of an input:": json.dumps(self._schemas["input"]),
            "JSON Schema of an output:": json.dumps(self._schemas["output"]),
            "What is wanted:": self._hint,
            "Entries that exist already, not to be repeated:": examples and json.dumps(examples),
            "Your last reply had these problems:": "\n".join(f"- {p}" for p in self.problems),
            f"Reply with only a JSON array of {self.missing} entries, with different inputs:": (
                '[{"input": {...}, "output": ...}, ...]'
            ),
        }
        return "\n\n".join(f"{head}\n{body}".strip() for head, body in sections.items() if body)

    def review(self, reply: str) -> None:
        try:
            entries = _entries_in(reply)
        except ValueError as error:
            self.problems = [str(error)]
            return
        wanted, problems = self.missing, []
        for number, entry in enumerate(entries, 1):
            if self.missing:
                problems += [f"entry {number}: {problem}" for problem in self._accept(entry)]
        if len(entries) < wanted:
            problems.insert(0, f"it held {len(entries)} entries, not {wanted}")
        self.problems = problems[:_PROBLEMS_SHOWN]

    def _accept(self, entry: Any) -> list[str]:
        """Keep a valid entry, or return its problems."""
        if not isinstance(entry, dict) or entry.keys() != self._schemas.keys():
            return ['it must be an object with just the keys "input" and "output"']
        if problems := [
            f"{'.'.join(map(str, [side, *error.instance_path]))}: {explain(error)}"
            for side, validator in self._validators.items()
            for error in validator.iter_errors(entry[side])
        ]:
            return problems
        try:
            input = self._method.fit_input(entry["input"])
            pair = input, self._method.fit_output(entry["output"], from_file=False)
        except InvalidInputError as error:
            return [str(error)]
        if input and freeze(pair) in self._seen:
            return ["it repeats an earlier entry"]
        self._seen.add(freeze(pair))
        self.accepted.append(pair)
        return []


def _entries_in(reply: str) -> list[Any]:
    """Models wrap their JSON in prose, a code fence or an object, or write one entry a line."""
    entries = []
    for value in _json_values(_THINKING.sub("", reply)):
        if isinstance(value, dict) and len(value) == 1 and "output" not in value:
            (inner,) = value.values()
            value = inner if isinstance(inner, list) else value
        entries += value if isinstance(value, list) else [value]
    if not entries:
        raise ValueError(f"it held no JSON array of entries: {quote(reply)}")
    return entries


def _json_values(text: str) -> Iterator[Any]:
    end = 0
    while start := _START.search(text, end):
        try:
            end = json.JSONDecoder().raw_decode(text, start.start())[1]
        except (ValueError, RecursionError) as error:
            if end:  # what follows a whole value is only commentary
                return
            raise ValueError(f"it is not valid JSON: {error}") from None
        value = parse_json(text[start.start() : end])
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except ValueError as error:  # 1e999, or half of a surrogate pair
            raise ValueError(f"it is not valid JSON: {error}") from None
        yield value
