"""The parts that catalog models share, as the plain PyMC calls that they amount to for one fit."""

import ast
from contextlib import suppress
from typing import Any

import numpy as np

from ..models.linear import LinearSetup
from ..models.priors import Prior
from ..models.scales import Scale
from ..models.weights import WEAK_SD, Weights
from .literals import literal

_LONGEST_LITERAL = 400
_MOST_PRIORS = 40


def short_literal(value: Any) -> str | None:
    """A literal for a plain number, or for a few labels."""
    if isinstance(value, list | tuple):
        is_plain = len(value) < 50 and all(isinstance(each, str | int | float) for each in value)
    else:
        is_plain = isinstance(value, str | int | float | np.generic)
    return text if is_plain and len(text := literal(value)) <= _LONGEST_LITERAL else None


def declaration(owner: Any, method: str, call: ast.Call) -> str | None:
    """What a call of one of the owner's `declare` methods does, if that has a short spelling."""
    if isinstance(owner, LinearSetup) and method == "declare_sigma":
        is_derived = owner.noise.is_precision and owner.noise.is_learnt
        return f"pm.Deterministic('sigma', {scale_call(owner.noise)})" if is_derived else scale_call(owner.noise)
    if isinstance(owner, Scale) and method == "declare":
        return scale_call(owner)
    if isinstance(owner, Prior) and method == "declare" and len(call.args) == 1:
        with suppress(ValueError):  # An argument that is no literal.
            keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords if each.arg != "as_data"}
            return None if "like" in keywords else prior_call(owner, ast.literal_eval(call.args[0]), **keywords)
    return None


def prior_call(prior: Prior, name: str, /, **keywords: Any) -> str:
    """What `prior.declare(name, **keywords)` does."""
    if not all(word.isidentifier() for word in (prior.name, *dict(prior.arguments))):
        raise NotImplementedError
    values = (
        f"{key}={prior_call(value, f'{name}_{key}') if isinstance(value, Prior) else literal(value)}"
        for key, value in (*prior.arguments, *keywords.items())
    )
    return f"pm.{prior.name}({', '.join([repr(name), *values])})"


def scale_call(scale: Scale) -> str:
    """What `scale.declare()` does."""
    value = prior_call(scale.prior, scale.name) if isinstance(scale.prior, Prior) else literal(float(scale.prior))
    return f"({value} ** -0.5)" if scale.is_precision else value


def weights_lines(weights: Weights, path: str, target: str, context: str) -> list[str]:
    """What `target = weights.declare()` does in the model `context`, a statement a line, if that is short."""
    if weights.tied or len(weights.given) > _MOST_PRIORS:
        return []
    names = short_literal(list(weights.names)) or f"list({path}.names)"
    count, lines = len(weights.shared), [f"{context}.add_coord('coef', {names})"]
    if count:
        sd = literal(WEAK_SD)
        if weights.alpha and weights.shared.all():
            sd = scale_call(weights.alpha)
        elif weights.alpha:
            shared = f"np.arange({count}) > 0" if weights.shared[1:].all() else f"{path}.shared"
            sd = f"pt.where({shared}, {scale_call(weights.alpha)}, {sd})"
        lines.append(f"{context}.add_coord('direction', np.arange({count}))")
        lines.append(f"{target} = pm.Normal('z', mu=0.0, sigma={sd}, dims='direction')")
    if weights.given:
        own = [f"w_{position}" for position, _ in weights.given]
        lines += [f"{name} = {prior_call(prior, name)}" for name, (_, prior) in zip(own, weights.given, strict=True)]
        stacked = f"pt.stack([{', '.join(own)}])"
        lines.append(f"{target} = pt.concatenate([{target}, {stacked}])" if count else f"{target} = {stacked}")
    level = f"np.r_[{literal(float(weights.level))}, np.zeros({len(weights.names) - 1})] + " if weights.level else ""
    return [
        *lines,
        "# The same weights as coefficients in the data's units.",
        f"pm.Deterministic('w', {level}np.asarray({path}.to_raw) @ {target}, dims='coef')",
    ]
