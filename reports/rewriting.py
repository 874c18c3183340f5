"""The source of a model's `define`, specialised to one fit.

What the source takes from its set-up is settled in place: numbers become literals, branches that are not taken go,
shared priors become the PyMC calls that they stand for, and any other `declare` method is copied in as a function. The
rest stays a call on `setup`, which is just as exact. Only the model's own source is evaluated, never a user's text.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from types import ModuleType
from typing import Any

from ..models.base import Model
from ..models.linear import LinearSetup
from ..models.priors import Prior
from ..models.scales import Scale
from ..models.weights import Weights
from .literals import literal
from .spellings import prior_call, scale_call, short_literal, sigma_call, weights_lines

_UNKNOWN = object()


@dataclass
class _Script:
    """What the functions of one listing need beside their own lines."""

    imports: set[str] = field(default_factory=set)
    helpers: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)  # By path and method: name, source.


def definition(model: Model, setup: Any) -> tuple[str, set[str]]:
    """The body of a function from `rows` to the PyMC model, and the imports that it needs."""
    script = _Script()
    owner, *parameters = inspect.signature(type(model).define).parameters
    body = _Function(type(model).define, {owner: (model, "spec"), parameters[0]: (setup, parameters[0])}, script).body()
    helpers = [f"\n{source}" for _, source in script.helpers.values()]
    names = [f"spec = {literal(model)}"] if re.search(r"\bspec\b", "".join([*helpers, body])) else []
    lines = [
        "# Posterity drops incomplete rows, and turns the formula into columns of numbers.",
        *names,
        f"{', '.join(parameters)} = {'spec' if names else literal(model)}.prepare(rows)",
        *helpers,
        "\n" * bool(helpers) + body,
    ]
    return "\n".join(lines), script.imports


class _Function:
    """A function's source, edited as text so that its comments and layout stay.

    `known` maps some of its parameters to their values, and to the expressions that name those in the listing.
    """

    def __init__(self, function: Callable[..., Any], known: Mapping[str, tuple[Any, str]], script: _Script) -> None:
        self.source = textwrap.dedent(inspect.getsource(function)).encode()
        tree = ast.parse(self.source).body[0]
        if not isinstance(tree, ast.FunctionDef) or b"super(" in self.source or function.__closure__:
            raise NotImplementedError
        self.tree, self.known, self.script, self.module = tree, dict(known), script, function.__globals__
        self.leading: list[ast.stmt] = []
        self.locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self.starts = list(accumulate(map(len, [b"", b"", *self.source.splitlines(keepends=True)])))
        opened = re.search(r"pm\.Model\(.*\) as (\w+):", self.source.decode())
        self.context = opened[1] if opened else "pm.modelcontext(None)"

    def body(self) -> str:
        return self._block(self.tree.body[1:] if ast.get_docstring(self.tree) else self.tree.body)

    def _block(self, statements: list[ast.stmt]) -> str:
        """Statements without their indentation."""
        text = self._edited(statements, self.starts[statements[0].lineno])
        return textwrap.dedent(re.sub(r"(?m)^\s*\n", "", text)).strip()

    def _edited(self, nodes: Sequence[ast.AST], at: int) -> str:
        """The text from a place to the end of some nodes, or to the first of them that is sure to return."""
        parts = []
        for outer in nodes:
            for node, text in self._edits(outer):
                start, stop = self._span(node)
                parts += [self.source[at:start].decode(), text]
                at = stop
            self._learn(outer)
            if any(isinstance(each, ast.Return) for each in self._taken(outer) or ()):
                break
        return "".join([*parts, self.source[at : self._span(outer)[1]].decode()])

    def _span(self, node: Any) -> tuple[int, int]:
        return self.starts[node.lineno] + node.col_offset, self.starts[node.end_lineno] + node.end_col_offset

    def _edits(self, node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
        """Replacements for the outermost nodes that have one, in the order of the source."""
        if isinstance(node, ast.stmt) and (lines := self._statement(node)) is not None:
            is_alone = any([node] in vars(parent).values() for parent in ast.walk(self.tree))
            yield node, ("\n" + " " * node.col_offset).join(lines) or "pass" * is_alone
        elif isinstance(node, ast.expr) and (text := self._expression(node)) is not None:
            yield node, text
        else:
            edits = [edit for child in ast.iter_child_nodes(node) for edit in self._edits(child)]
            yield from sorted(edits, key=lambda edit: self._span(edit[0]))

    def _statement(self, node: ast.stmt) -> list[str] | None:
        match node:
            case ast.Import():
                self.script.imports.add(ast.unparse(node))
                return []
            case ast.ImportFrom(module, names, level) if level:
                package = self.module["__package__"].rsplit(".", level - 1)[0]
                return [ast.unparse(ast.ImportFrom(".".join(filter(None, [package, module])), names, 0))]
            case ast.If() if (taken := self._taken(node)) is not None:
                is_first = node in self.leading or not self.source.startswith(b"elif ", self._span(node)[0])
                self.leading += taken[:1]  # An `elif` has nothing before it once the branches above it have gone.
                lines = self._block(taken).split("\n") if taken else []
                if lines and lines[0].startswith("elif "):
                    lines[0] = lines[0].removeprefix("el")
                return lines if is_first or not lines else ["else:", *(f"    {line}" for line in lines)]
            case ast.For(_, ast.Call(ast.Name("enumerate"), [items]) | items, _, []):
                return [] if isinstance(found := self._value(items), tuple) and not found else None
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(owner, "declare"), [], [])):
                if isinstance(weights := self._value(owner), Weights):
                    return weights_lines(weights, self._path(owner), name, self.context) or None
            case ast.Expr(ast.Call(ast.Attribute(owner, "declare_jacobian"))):
                if isinstance(setup := self._value(owner), LinearSetup) and not setup.design.response.steps:
                    return []
        return None

    def _expression(self, node: ast.expr) -> str | None:
        match node:
            case ast.Call(ast.Attribute(owner, method), arguments, keywords) if "declare" in method:
                return self._declaration(self._value(owner), method, arguments, keywords)
            case ast.IfExp(test, body, orelse) if (outcome := self._evaluated(test)) is not _UNKNOWN:
                branch = body if outcome else orelse
                text = self._edited([branch], self._span(branch)[0])
                return f"({text})" if "\n" in text or isinstance(branch, ast.Tuple | ast.NamedExpr) else text
            case ast.Compare():
                return short_literal(self._evaluated(node))
            case ast.Attribute(owner, name, ast.Load()):
                value = self._value(node)
                if inspect.ismethod(value) and "declare" in name and not isinstance(value.__self__, Prior):
                    path = self._path(owner)
                    return self._helper(value, path) if path.partition(".")[0] in ("spec", "setup") else None
                return short_literal(value)
            case ast.Name(name, ast.Load()) if name in self.known:
                return self.known[name][1]
            case ast.Name(name, ast.Load()) if name in self.module and name not in self.locals:
                return self._global(name)
        return None

    def _declaration(self, owner: Any, method: str, arguments: list[ast.expr], named: list[ast.keyword]) -> str | None:
        if isinstance(owner, LinearSetup) and method == "declare_sigma":
            return sigma_call(owner)
        if isinstance(owner, Scale) and method == "declare":
            return scale_call(owner)
        if isinstance(owner, Prior) and method == "declare" and len(arguments) == 1:
            try:
                keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in named}
                keywords.pop("as_data", None)
                return None if "like" in keywords else prior_call(owner, ast.literal_eval(arguments[0]), **keywords)
            except ValueError:
                return None
        return None

    def _helper(self, method: Any, path: str) -> str:
        """Copy a method into the listing as a function, and give its name."""
        if (key := (path, method.__name__)) not in self.script.helpers:
            name = method.__name__.strip("_")
            taken = [each for each, _ in self.script.helpers.values()]
            name += f"_{path.rpartition('.')[2]}" * (name == "declare") + f"_{len(taken)}" * (name in taken)
            self.script.helpers[key] = name, ""  # Claimed before its body is read, which may call it.
            first = method.__func__.__code__.co_varnames[0]
            function = _Function(method.__func__, {first: (method.__self__, path)}, self.script)
            if path.partition(".")[0] in function.locals:
                raise NotImplementedError
            body, parameters = function.body(), function.tree.args
            for node in ast.walk(parameters):
                vars(node).update({"annotation": None} if isinstance(node, ast.arg) else {})
            (parameters.posonlyargs or parameters.args).pop(0)
            self.script.helpers[key] = name, f"def {name}({ast.unparse(parameters)}):\n{textwrap.indent(body, '    ')}"
        return self.script.helpers[key][0]

    def _taken(self, node: ast.AST) -> list[ast.stmt] | None:
        """The branch of an `if` that the known values decide."""
        if not isinstance(node, ast.If):
            return None
        if isinstance(node.test, ast.NamedExpr):  # It can go only if it fails, and nothing else reads what it named.
            name, outcome = node.test.target.id, self._evaluated(node.test.value)
            reads = [
                sum(_names(part).count(name) for part in parts) for parts in ([self.tree], [node.test, *node.body])
            ]
            return node.orelse if outcome is not _UNKNOWN and not outcome and reads[0] == reads[1] else None
        if (outcome := self._evaluated(node.test)) is _UNKNOWN:
            return None
        return node.body if outcome else node.orelse

    def _learn(self, node: ast.AST) -> None:
        """Keep the values of variables that are set once, from known values alone."""
        if isinstance(node, ast.Assign) and node in self.tree.body:
            pairs = [(node.targets[0], node.value)]
            if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = list(zip(node.targets[0].elts, node.value.elts, strict=False))
            stored = [
                each.id
                for each in ast.walk(self.tree)
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
            ]
            for target, source in pairs:
                is_fixed = isinstance(target, ast.Name) and stored.count(name := target.id) == 1
                if is_fixed and (value := self._evaluated(source)) is not _UNKNOWN:
                    self.known[name] = value, name

    def _evaluated(self, node: ast.expr) -> Any:
        """An expression of the model's own source, as `define` would find it, if it declares nothing."""
        names = set(_names(node)) - {"len"}
        if not names or names - set(self.known) or re.search("declare|:=", ast.unparse(node)):
            return _UNKNOWN
        values = {name: value for name, (value, _) in self.known.items()}
        return eval(compile(ast.Expression(node), "<define>", "eval"), values)

    def _value(self, node: ast.expr) -> Any:
        """What a chain of attributes on a known parameter holds."""
        if isinstance(node, ast.Name):
            return self.known.get(node.id, (_UNKNOWN,))[0]
        return getattr(self._value(node.value), node.attr, _UNKNOWN) if isinstance(node, ast.Attribute) else _UNKNOWN

    def _path(self, node: ast.expr) -> str:
        root, dot, rest = ast.unparse(node).partition(".")
        return self.known[root][1] + dot + rest

    def _global(self, name: str) -> str | None:
        value = self.module[name]
        if isinstance(value, ModuleType):
            self.script.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif (text := short_literal(value)) is not None:
            return text
        else:
            self.script.imports.add(f"from {self.module['__name__']} import {name}")
        return None


def _names(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
