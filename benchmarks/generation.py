"""Measure SchemaDataGenerator: python benchmarks/generation.py SCHEMAS [--jsf-python PYTHON]

SCHEMAS is a file or a folder. A .jsonl file holds one {"schema": ...} a line, as made from the
JSON Schema Test Suite. Any .json or .yaml file is an OpenAPI document, whose components are tried.
PYTHON is an interpreter that has jsf, to compare speed with.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jsonschema_rs

from opsim.data import GenerationError, SchemaDataGenerator
from opsim.documents import read_document, read_text

INSTANCES = 10
TEN_FIELDS = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "format": "uuid"},
        "name": {"type": "string", "minLength": 1, "maxLength": 40},
        "email": {"type": "string", "format": "email"},
        "age": {"type": "integer", "minimum": 18, "maximum": 99},
        "balance": {"type": "number", "minimum": 0, "maximum": 10_000},
        "active": {"type": "boolean"},
        "plan": {"type": "string", "enum": ["free", "gold", "team"]},
        "code": {"type": "string", "pattern": "^[A-Z]{3}-[0-9]{4}$"},
        "createdAt": {"type": "string", "format": "date-time"},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 3},
    },
}
TEN_FIELDS["required"] = list(TEN_FIELDS["properties"])
TIMER = """
import json, sys, time
from {module} import {cls}
generate = {cls}(json.loads(sys.argv[1])).generate
generate()
start = time.process_time()
for _ in range(3000):
    generate()
print(3000 / (time.process_time() - start))
"""


def schemas_in(path):
    if path.suffix == ".jsonl":
        for number, line in enumerate(read_text(path).splitlines(), 1):
            case = json.loads(line)
            yield case.get("description", f"line {number}"), case["schema"]
    else:
        components = {"schemas": read_document(path).get("components", {}).get("schemas", {})}
        for name in components["schemas"]:
            yield name, {"$ref": f"#/components/schemas/{name}", "components": components}


def measure_validity(path):
    failures, total, invalid, slowest_s = [], 0, 0, 0
    for name, schema in schemas_in(path):
        total += 1
        start = time.perf_counter()
        try:
            generator = SchemaDataGenerator(schema)
            instances = [generator.generate() for _ in range(INSTANCES)]
        except GenerationError as error:
            failures.append(f"{name}: {error}")
        else:
            validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
            if wrong := sum(not validator.is_valid(instance) for instance in instances):
                invalid += wrong
                failures.append(f"{name}: {wrong} INVALID")
        slowest_s = max(slowest_s, time.perf_counter() - start)
    if total:
        passed = total - len(failures)
        print(
            f"{path.name}: {passed} of {total} schemas ({passed / total:.1%}) gave {INSTANCES} "
            f"valid of {INSTANCES}; {invalid} invalid instances; slowest schema {slowest_s:.2f} s"
        )
    for failure in failures:
        print(f"  {failure}")


def measure_speed(jsf_python):
    runners = {"opsim": (sys.executable, "opsim.data", "SchemaDataGenerator")}
    if jsf_python:
        runners["jsf"] = (jsf_python, "jsf", "JSF")
    rates = {name: [] for name in runners}
    for _ in range(3):
        for name, (python, module, cls) in runners.items():
            command = [python, "-c", TIMER.format(module=module, cls=cls), json.dumps(TEN_FIELDS)]
            rates[name].append(float(subprocess.check_output(command)))
    medians = {name: statistics.median(rounds) for name, rounds in rates.items()}
    for name, rate in medians.items():
        print(f"{name}: {rate:,.0f} ten-field objects per CPU second")
    if jsf_python:
        print(f"ratio: {medians['opsim'] / medians['jsf']:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("schemas", type=Path)
    parser.add_argument("--jsf-python")
    options = parser.parse_args()
    if not options.schemas.exists():
        parser.error(f"{options.schemas} does not exist")
    for file in sorted(options.schemas.rglob("*")) or [options.schemas]:
        if file.suffix in (".jsonl", ".json", ".yaml", ".yml"):
            measure_validity(file)
    measure_speed(options.jsf_python)
