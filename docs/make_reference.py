"""Write docs/reference.md from the docstrings and the command line: `uv run python docs/make_reference.py`."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import typer.main

import posterity as po
from posterity.cli import app
from posterity.inference.checks import Checks
from posterity.inference.classes import ClassPredictive
from posterity.inference.predictive import NumericPredictive
from posterity.models.base import Model

PAGE = Path(__file__).with_name("reference.md")
_RESULTS = (po.Fit, po.Comparison, po.Predictive, NumericPredictive, ClassPredictive, Checks)


def signature(thing: Any) -> str:
    """Without annotations, which would double its length."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        is_value = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_value or inspect.isfunction(member)) and (doc := inspect.getdoc(member)):
            yield f"- `.{name}{'' if is_value else signature(member)}`: {' '.join(doc.split())}"


def entry(name: str, thing: Any) -> Iterator[str]:
    is_made = thing in _RESULTS or (inspect.isclass(thing) and issubclass(thing, BaseException))
    yield f"### `{name}{'' if is_made else signature(thing)}`"
    yield f"```text\n{inspect.getdoc(thing)}\n```"
    if inspect.isclass(thing) and not issubclass(thing, Model | po.Prior) and (lines := list(members(thing))):
        yield "\n".join(lines)


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        arguments = [each.name.upper() for each in command.params if each.param_type_name == "argument"]
        yield f"### `posterity {' '.join([name, *arguments])}`"
        yield command.help
        rows = ["| Argument | Default | Meaning |", "| --- | --- | --- |"]
        for each in command.params:
            shown = each.name.upper() if each.param_type_name == "argument" else ", ".join(each.opts)
            rows.append(f"| `{shown}` | {each.default or ''} | {each.help} |")
        yield "\n".join(rows)


def page() -> str:
    parts = ["# Reference", "Generated from the code by `docs/make_reference.py`.", "## Commands", *commands()]
    parts += ["## Python", "Every catalog model also has `.build(data)`, which gives its `pm.Model`."]
    modules = [name for name in po.__all__ if inspect.ismodule(getattr(po, name))]
    parts += [part for name in po.__all__ if name not in modules for part in entry(f"po.{name}", getattr(po, name))]
    parts += [part for kind in _RESULTS[3:] for part in entry(kind.__name__, kind)]
    for name in modules:
        module = getattr(po, name)
        parts.append(f"## `po.{name}`")
        parts += [part for each in module.__all__ for part in entry(f"po.{name}.{each}", getattr(module, each))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
