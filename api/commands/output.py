"""Results go to standard output; notes and errors go to standard error."""

import json
import sys
from typing import Any


def note(text: str) -> None:
    printable = (each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)
    print("".join(printable), file=sys.stderr)


def print_json(record: Any) -> None:
    print(json.dumps(record, indent=2, allow_nan=False))
