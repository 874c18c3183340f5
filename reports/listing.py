"""A fitted model as PyMC code that runs.

The listing is the source of the model's own `define`, so it cannot drift from the definition. What that source takes
from its set-up is written out in place: numbers as literals, and priors as the PyMC calls that they stand for. Whatever
has no spelling here stays a call on `setup`, which is just as exact.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from ..models.base import Model
from ..models.linear import LinearSetup
from ..models.priors import Prior
from ..models.scales import Scale
from ..models.weights import WEAK_SD, Weights
from ..tables.errors import NotAvailable
from .literals import data_source, literal
from .subject import Subject

_LONGEST_LITERAL = 400
_LONGEST_LINE = 15_000
_MODULES = {"np": "import numpy as np", "pd": "import pandas as pd", "pt": "import pytensor.tensor as pt"}
_UNKNOWN = object()


def pymc_code(subject: Subject) -> str:
    """A script that defines `build(rows)` and, where the data came from a file, calls it to make `model`."""
    fit = subject.fit
    if not isinstance(fit.model, Model):
        raise NotAvailable("This model was written in PyMC already.")
    try:
        definition = _Definition(fit.model, fit.posterior.setup)
        body, imports = definition.body(), definition.imports
    except (OSError, SyntaxError, NotImplementedError):
        body, imports = f"return {literal(fit.model)}.build(rows)", set()
    # Rows that another candidate could not use were dropped for this one too.
    if fit.held_rows is not None and (others := [name for name in fit.account.gaps if name not in fit.rows.names]):
        body = f"rows = rows.dropna(subset={literal([fit.rows.source.resolve(name) for name in others])})\n{body}"
    if not (home := type(fit.model).__module__).startswith(("posterity.", "__main__")):
        imports.add(f"from {home} import {type(fit.model).__name__}")
    imports |= {"import posterity as po", "import pymc as pm"}
    imports |= {line for name, line in _MODULES.items() if re.search(rf"\b{name}\.", body)}
    data = data_source(subject)
    lines = [
        *sorted(imports, key=lambda line: (line.startswith("from"), line)),
        "\n\ndef build(rows):",
        textwrap.indent(body, "    "),
        f"\n\nmodel = build({data})" if data else "\n\n# model = build(your_data)",
        "# idata = pm.sample(model=model)",
    ]
    code = "\n".join(lines)
    if max(map(len, code.split("\n"))) > _LONGEST_LINE or len(code) > 4 * _LONGEST_LINE:
        raise NotAvailable("The code is too long to print. fit.model.build(data) gives the same PyMC model.")
    return code


class _Definition:
    """The source of `define`, edited as text so that its comments and layout stay."""

    def __init__(self, model: Model, setup: Any) -> None:
        function = type(model).define
        self.source = textwrap.dedent(inspect.getsource(function)).encode()
        tree = ast.parse(self.source).body[0]
        if not isinstance(tree, ast.FunctionDef) or b"super(" in self.source:
            raise NotImplementedError
        self.tree, self.model, self.module = tree, model, function.__globals__
        self.parameters = [argument.arg for argument in tree.args.args]
        self.known = dict(zip(self.parameters, (model, setup), strict=False))
        self.starts = np.cumsum([0, 0, *map(len, self.source.splitlines(keepends=True))]).tolist()
        self.imports: set[str] = set()
        self.needs_model = False
        self.context = next(
            iter(re.findall(r"pm\.Model\(.*\) as (\w+):", self.source.decode())), "pm.modelcontext(None)"
        )

    def body(self) -> str:
        statements = self.tree.body[1:] if ast.get_docstring(self.tree) else self.tree.body
        text = textwrap.dedent(self._edited(statements)).strip()
        owner = "spec" if self.needs_model else literal(self.model)
        return "\n".join(
            [
                "# Posterity drops incomplete rows, and turns the formula into standardised columns.",
                *([f"spec = {literal(self.model)}"] if self.needs_model else []),
                f"{', '.join(self.parameters[1:])} = {owner}.prepare(rows)",
                re.sub(r"\n\s*\n", "\n", text),
            ]
        )

    def _edited(self, statements: list[ast.stmt]) -> str:
        """Whole lines, with their indentation."""
        at, parts = self.starts[statements[0].lineno], []
        for node, text in (edit for statement in statements for edit in self._edits(statement)):
            start, stop = self._span(node)
            parts += [self.source[at:start].decode(), text]
            at = stop
        return "".join([*parts, self.source[at : self._span(statements[-1])[1]].decode()])

    def _span(self, node: Any) -> tuple[int, int]:
        return self.starts[node.lineno] + node.col_offset, self.starts[node.end_lineno] + node.end_col_offset

    def _edits(self, node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
        """Replacements for the outermost nodes that have one, in the order of the source."""
        if (text := self._replacement(node)) is not None:
            yield node, text
            return
        edits = [edit for child in ast.iter_child_nodes(node) for edit in self._edits(child)]
        yield from sorted(edits, key=lambda edit: self._span(edit[0]))

    def _replacement(self, node: ast.AST) -> str | None:
        match node:
            case ast.Import() if node in self.tree.body:
                self.imports.add(ast.unparse(node))
                return ""
            case ast.ImportFrom(module, names, level) if level:
                package = self.module["__package__"].rsplit(".", level - 1)[0]
                return ast.unparse(ast.ImportFrom(".".join(filter(None, [package, module])), names, 0))
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(owner, "declare"), [], [])) if isinstance(
                weights := self._value(owner), Weights
            ):
                lines = _weights(weights, ast.unparse(owner), name, self.context)
                return ("\n" + " " * node.col_offset).join(lines) or None
            case ast.Expr(ast.Call(ast.Attribute(owner, "declare_jacobian"))) if isinstance(
                setup := self._value(owner), LinearSetup
            ):
                return None if setup.design.response.steps else "pass" * self._is_alone(node)
            case ast.Call(ast.Attribute(owner, method), arguments, keywords):
                return self._declaration(self._value(owner), method, arguments, keywords)
            case ast.Attribute(ctx=ast.Load()):
                return _short(self._value(node))
            case ast.Name(name, ast.Load()) if name == self.parameters[0]:
                self.needs_model = True
                return "spec"
            case ast.Name(name, ast.Load()) if name in self.module and not self._is_local(name):
                return self._global(name)
        return None

    def _declaration(self, owner: Any, method: str, arguments: list[ast.expr], named: list[ast.keyword]) -> str | None:
        if isinstance(owner, LinearSetup) and method == "declare_sigma":
            is_derived = owner.noise.is_precision and owner.noise.is_learnt
            return f"pm.Deterministic('sigma', {_scale(owner.noise)})" if is_derived else _scale(owner.noise)
        if isinstance(owner, Scale) and method == "declare":
            return _scale(owner)
        if isinstance(owner, Prior) and method == "declare":
            try:
                keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in named}
                return _prior(owner, *map(ast.literal_eval, arguments), **keywords)
            except ValueError:
                return None
        return None

    def _value(self, node: ast.expr) -> Any:
        """What a chain of attributes on the model or its set-up holds."""
        if isinstance(node, ast.Name):
            return self.known.get(node.id, _UNKNOWN)
        return getattr(self._value(node.value), node.attr, _UNKNOWN) if isinstance(node, ast.Attribute) else _UNKNOWN

    def _global(self, name: str) -> str | None:
        value = self.module[name]
        if isinstance(value, ModuleType):
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif (text := _short(value)) is not None:
            return text
        else:
            self.imports.add(f"from {self.module['__name__']} import {name}")
        return None

    def _is_local(self, name: str) -> bool:
        code = type(self.model).define.__code__
        return name in (*code.co_varnames, *code.co_cellvars)

    def _is_alone(self, statement: ast.AST) -> bool:
        return any([statement] in vars(node).values() for node in ast.walk(self.tree))


def _short(value: Any) -> str | None:
    """A literal for a plain number, or for a few labels."""
    if isinstance(value, list | tuple):
        is_plain = len(value) < 50 and all(isinstance(each, str | int | float) for each in value)
    else:
        is_plain = isinstance(value, str | int | float | np.generic)
    if not is_plain or len(text := literal(value)) > _LONGEST_LITERAL:
        return None
    return f"({text})" if text.startswith("-") else text


def _prior(prior: Prior, name: str, /, **keywords: Any) -> str:
    values = (
        f"{key}={_prior(value, f'{name}_{key}') if isinstance(value, Prior) else literal(value)}"
        for key, value in (*prior.arguments, *keywords.items())
    )
    if not all(word.isidentifier() for word in (prior.name, *dict(prior.arguments))):
        raise NotImplementedError
    return f"pm.{prior.name}({', '.join([repr(name), *values])})"


def _scale(scale: Scale) -> str:
    """The standard deviation."""
    value = _prior(scale.prior, scale.name) if isinstance(scale.prior, Prior) else literal(float(scale.prior))
    return f"({value} ** -0.5)" if scale.is_precision else value


def _weights(weights: Weights, path: str, target: str, context: str) -> list[str]:
    """The lines that set `target` to theta, and declare the coefficients `w`."""
    if len(weights.given) > 40:
        return []
    count, parts = len(weights.shared), [_prior(prior, f"w_{position}") for position, prior in weights.given]
    names = _short(list(weights.names)) or f"list({path}.names)"
    lines = [f"{context}.add_coord('coef', {names})"]
    if count:
        sd = literal(WEAK_SD)
        if weights.alpha:
            shared = f"np.arange({count}) > 0" if weights.shared[1:].all() else f"{path}.shared"
            sd = _scale(weights.alpha) if weights.shared.all() else f"pt.where({shared}, {_scale(weights.alpha)}, {sd})"
        lines.append(f"{context}.add_coord('direction', np.arange({count}))")
        parts.insert(0, f"pm.Normal('z', mu=0.0, sigma={sd}, dims='direction')")
    if weights.given:
        own = [f"    {part}," for part in parts[bool(count) :]]
        lines += [f"{target} = pt.stack([", *own, "])"]
        lines += [f"{target} = pt.concatenate([{parts[0]}, {target}])"] if count else []
    else:
        lines.append(f"{target} = {parts[0]}")
    level = f"np.r_[{literal(float(weights.level))}, np.zeros({len(weights.names) - 1})] + " if weights.level else ""
    return [
        *lines,
        "# The same weights as coefficients in the data's units.",
        f"pm.Deterministic('w', {level}{path}.to_raw @ {target}, dims='coef')",
    ]
