"""Holds the JSON that the scenarios get against the published schema."""

import functools
import json
from pathlib import Path

import jsonschema

SCHEMA = json.loads((Path(__file__).parent.parent / "output.schema.json").read_text())


def _closed(schema):
    """The published schema lets later releases add fields. This release must describe all of its own."""
    if isinstance(schema, list):
        return [_closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closing = {"additionalProperties": False} if {"required", "properties"} <= schema.keys() else {}
    return closing | {key: _closed(value) for key, value in schema.items()}


@functools.cache
def _validator(definition):
    part = {"$ref": f"#/definitions/{definition}"} if definition else SCHEMA
    return jsonschema.Draft7Validator(part | {"definitions": _closed(SCHEMA["definitions"])})


def _shape(value, name=None):
    """Values of one shape are valid alike."""
    if isinstance(value, dict):
        return tuple((key, _shape(item, key)) for key, item in value.items())
    if isinstance(value, list):
        return frozenset(_shape(item, name) for item in value)
    return value if name in _ENUMERATED else type(value)


def _enumerated(schema):
    for name, part in schema.items() if isinstance(schema, dict) else enumerate(schema):
        if isinstance(part, dict | list):
            yield from (
                [name] if isinstance(part, dict) and part.keys() & {"enum", "const"} else _enumerated(part)
            )


_ENUMERATED = frozenset(_enumerated(SCHEMA))


def _thinned(value):
    """With one entry of each shape in each list, as validating is slow."""
    if isinstance(value, dict):
        return {key: _thinned(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_thinned(item) for item in {_shape(item): item for item in value}.values()]
    return value


def problems(content, definition=None):
    errors = _validator(definition).iter_errors(_thinned(content))
    return [f"{error.json_path}: {error.message[:300]}" for error in errors]


def check_output(stdout):
    if stdout.startswith('{\n "format"'):
        found = problems(json.loads(stdout))
        assert not found, f"output.schema.json does not describe this output: {found}"
