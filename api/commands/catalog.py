"""`models`."""

import inspect
import shlex
from typing import Annotated

from typer import Argument

from posterity.commands import options as shared
from posterity.commands.output import print_json
from posterity.models.catalog import CATALOG, entry


def models(
    name: Annotated[str | None, Argument(help="The model to describe.")] = None, json: shared.Json = False
) -> None:
    """List the catalog, or describe one model."""
    entries = {name.lower(): entry(name)} if name else CATALOG
    docs = {key: inspect.getdoc(each.load()) or "" for key, each in entries.items()}
    if json:
        print_json(
            {key: {"python": repr(each.make_example()), "description": docs[key]} for key, each in entries.items()}
        )
    elif name:
        ((key, found),) = entries.items()
        flags = [word for setting, value in found.shown.items() for word in (f"--{setting}", str(value))]
        command = shlex.join(["posterity", "fit", "examples/penguins.csv", found.example, "--model", key, *flags])
        print(f"{docs[key]}\n\nExample:\n    po.{found.make_example()!r}\n    {command}")
    else:
        for key, each in entries.items():
            implied = "".join(f" With {setting}={value!r}." for setting, value in each.settings.items())
            print(f"{key:<13} {each.class_name:<19} {docs[key].splitlines()[0]}{implied}")
