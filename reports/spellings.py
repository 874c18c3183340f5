"""The parts that catalog models share, as the plain PyMC calls that they amount to for one fit."""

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
    if not is_plain or len(text := literal(value)) > _LONGEST_LITERAL:
        return None
    return f"({text})" if text.startswith("-") else text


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


def sigma_call(setup: LinearSetup) -> str:
    """What `setup.declare_sigma()` does."""
    is_derived = setup.noise.is_precision and setup.noise.is_learnt
    return f"pm.Deterministic('sigma', {scale_call(setup.noise)})" if is_derived else scale_call(setup.noise)


def weights_lines(weights: Weights, path: str, target: str, context: str) -> list[str]:
    """What `target = weights.declare()` does in the model `context`; nothing if it has no short spelling."""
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
        own = (f"    [{prior_call(prior, f'w_{position}')}]," for position, prior in weights.given)
        lines += [f"{target} = pt.concatenate([", *([f"    {target},"] if count else []), *own, "])"]
    level = f"np.r_[{literal(float(weights.level))}, np.zeros({len(weights.names) - 1})] + " if weights.level else ""
    return [
        *lines,
        "# The same weights as coefficients in the data's units.",
        f"pm.Deterministic('w', {level}{path}.to_raw @ {target}, dims='coef')",
    ]
