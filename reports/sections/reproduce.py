"""The seed, the versions and the command that make the report again."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from ...inference.posterior import Request
from ...models.base import Model
from ..blocks import Block, Code, Facts, Note, Section, printable
from ..literals import call, command_words, data_source, literal
from ..subject import Subject

_PACKAGES = ("posterity", "numpy", "scipy", "pandas", "pymc", "nutpie", "arviz", "matplotlib")
_LONGEST = 15_000


def sections(subject: Subject) -> Iterator[Section]:
    seed = (subject.comparison or subject.fit).seed
    how = _command(subject.command, seed) if subject.command else _script(subject)
    yield Section("Reproduce", [*how, Facts([("Seed", str(seed)), *_versions().items()])])


@cache
def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _command(command: str, seed: int) -> list[Block]:
    has_seed = any(word.partition("=")[0] == "--seed" for word in command_words(command))
    return [Code(printable(command if has_seed else f"{command} --seed {seed}", _LONGEST), "shell")]


def _script(subject: Subject) -> list[Block]:
    comparison, request = subject.comparison, subject.fit.request
    fits = comparison.fits if comparison else {subject.name: subject.fit}
    if not all(isinstance(fit.model, Model) for fit in fits.values()):
        return ["Run the code that made the model again, and pass this seed."]
    notes: list[Block] = [Note("Fit the first rows, then update with the others as before.")] * subject.is_updated
    if comparison is None:
        start = f"result = po.fit({literal(subject.fit.model)}, rows, {_settings(subject.fit.request)})"
    else:
        # Fits that were made apart may each have a route and a seed of their own.
        is_shared = all(fit.request == request and fit.seed == comparison.seed for fit in fits.values())
        entries = (
            f"    {literal(name)}: "
            + (literal(fit.model) if is_shared else f"po.fit({literal(fit.model)}, rows, {_settings(fit.request)})")
            for name, fit in fits.items()
        )
        rest = f"rows, {_settings(request)}" if is_shared else f"seed={comparison.seed}"
        if comparison.folds:
            given_folds = {name: value for name, value in vars(comparison.folds).items() if value}
            rest += f", folds={call('po.Folds', **given_folds)}"
        start = "models = {\n" + ",\n".join(entries) + f",\n}}\nresult = po.compare(models, {rest})"
        if "elpd_test" in comparison.table.columns:
            notes.append(Note("Give po.compare the same test= as before."))
    options = {"loss": subject.loss, "reject_below": subject.reject_below}
    given = "".join(f", {name}={literal(value)}" for name, value in options.items() if value is not None)
    data = data_source(subject)
    body = f"rows = {data or '...  # Your data.'}\n{start}\npo.report(result{given})"
    imports = [
        f"import {name} as {alias}" for name, alias in (("numpy", "np"), ("pandas", "pd")) if f"{alias}." in body
    ]
    if len(body) > 4 * _LONGEST or max(map(len, body.split("\n"))) > _LONGEST:
        return ["The models are too long to print. Fit them again with this seed."]
    return [Code("\n".join([*imports, "import posterity as po", "", body])), *notes]


def _settings(request: Request) -> str:
    return f"method={request.method!r}, draws={request.draws}, seed={request.seed}"
