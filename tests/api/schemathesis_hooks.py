"""Loaded by schemathesis. It puts real names in most bodies, or they would all be refused before any work is done."""

import json
import os
import zlib

import schemathesis

REAL = json.loads(os.environ["REAL_VALUES"])


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict) and zlib.crc32(ascii(case.body).encode()) % 4:
        real = REAL.get(case.operation.definition.raw["operationId"], {})  # a null here leaves its field out
        case.body = {name: value for name, value in (case.body | real).items() if real.get(name, ...) is not None}
