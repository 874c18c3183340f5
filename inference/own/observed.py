"""Which of a model's arrays follow its rows, and so whether its likelihood can be had at other rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.subtensor import AdvancedSubtensor

from ...tables.errors import NotAvailable, listed
from .anatomy import Anatomy, family, value_of
from .graphs import Values, sources, stand_in, with_inputs
from .likelihood import VALUE, Likelihood

_BLOCK_VALUES = 2**22
_PROBED_ROWS = 200
_BAKED = "its predictors are built into the graph as constants. Wrap each in pm.Data, as in x = pm.Data('x', values)"


@dataclass(frozen=True, eq=False)
class Observed:
    """An observed variable and the arrays that have a value for each of its rows.

    `data` holds the `pm.Data` among them, `constants` the rest, and `aliases` names those that are the observations
    themselves. If not `is_separable`, the likelihood reads its own arrays and can be had only for all the rows at once.
    `obstacle` says why it cannot be had at new rows, if so.
    """

    name: str
    likelihood: Likelihood
    values: np.ndarray
    data: dict[str, np.ndarray]
    constants: dict[str, np.ndarray]
    aliases: tuple[str, ...] = ()
    is_separable: bool = True
    obstacle: str = ""

    def at_new(self, data: Values, values: np.ndarray) -> dict[str, np.ndarray]:
        """The likelihood's inputs other than draws."""
        return {**data, **dict.fromkeys((VALUE, *self.aliases), values)}

    def at_training(self, positions: np.ndarray | slice) -> dict[str, np.ndarray]:
        arrays = {name: each[positions] for name, each in (self.data | self.constants).items()}
        return self.at_new(arrays, self.values[positions])

    def through_whole(
        self, compute: Callable[[Values, int], np.ndarray], draws: Values, positions: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Compute on all the training rows, a few draws at a time, and keep those at `positions`."""
        whole = self.values.astype(np.result_type(self.values, values))
        whole[positions] = values
        count, step, parts = len(next(iter(draws.values()))), max(1, _BLOCK_VALUES // whole.size), []
        for start in range(0, count, step):
            some = {name: each[start : start + step] for name, each in draws.items()}
            parts.append(compute({**some, VALUE: whole}, min(step, count - start))[:, positions])
        return np.concatenate(parts)


def observed_of(anatomy: Anatomy, name: str, draws: Values) -> Observed:
    """Look at one observed variable. `draws` are a few draws to try it on."""
    model, variable, values = anatomy.model, anatomy.model[name], anatomy.observed[name]
    others = {each: pt.as_tensor(anatomy.observed[each.name]) for each in model.observed_RVs if each is not variable}
    drawn = {each: stand_in(each) for each in anatomy.free}
    if not values.ndim or not (whole := _likelihood(variable, drawn, others, {})).is_pointwise:
        raise NotAvailable(
            f"{name!r} is one observation of {family(variable)}, not a term for each row, so no row can be scored or "
            "left out. Write the likelihood of each row given the earlier ones."
        )
    arrays = {
        each: value_of(others.get(each, each))
        for each in sources([variable], [*drawn, *others])
        if _is_array(others.get(each, each))
    }
    arrays = {each: found for each, found in arrays.items() if found.shape[:1] == values.shape[:1]}
    own = sources([model.rvs_to_values[variable]], ())
    declared = {each: arrays[each] for each in model.named_vars.values() if each in arrays}
    data = {each.name: found for each, found in declared.items() if each not in own}
    positions = sources([index for _, index in _indexings(anatomy)], ())
    quantities = [each for each in declared if each.dtype.startswith(("int", "uint")) and each not in own | positions]
    # A constant may have as many values as there are rows by chance, so the second try leaves constants alone.
    for tried in (arrays, declared)[: 1 + (len(declared) < len(arrays))]:
        names = {each: each.name if each in declared else f"constant {k}" for k, each in enumerate(tried)}
        lifted = {each: stand_in(each, names[each], any_rows=True) for each in tried}
        # A predictor that happened to hold whole numbers must not round the new rows' values.
        lifted |= {each: stand_in(each.astype("float64"), each.name, any_rows=True) for each in quantities}
        # These errors are how a graph shows that it holds some other array of the training rows' length.
        with suppress(ValueError, TypeError, IndexError, AssertionError):
            likelihood = _likelihood(variable, drawn, others | _summaries(anatomy, variable, tried), lifted)
            needed = {names[each]: tried[each] for each in tried if each not in own and names[each] in likelihood.needs}
            constants = {key: each for key, each in needed.items() if key not in data}
            aliases = tuple(names[each] for each in tried if each in own)
            used = {key: each for key, each in data.items() if key in needed}
            found = Observed(name, likelihood, values, used, constants, aliases, obstacle=_BAKED if constants else "")
            if _agrees(found, whole, draws):
                return found
    latent = [each.name for each in anatomy.free if len(values) in draws[each.name].shape[1:]]
    obstacle = (
        f"{listed(latent)} has a value for each training row. Integrate it out, or index it by a pm.Data"
        if latent
        else "a row's distribution depends on the other rows or on their number, as in a lag or a fixed shape. "
        "Do that arithmetic outside the model, and keep only what belongs to each row in pm.Data"
    )
    return Observed(name, whole, values, data, {}, is_separable=False, obstacle=obstacle)


def index_levels(anatomy: Anatomy, data: Values) -> dict[str, tuple[int, ...]]:
    """The values allowed to each `pm.Data` that picks from another array: its positions, or else those already seen."""
    found = {}
    for node, index in _indexings(anatomy):
        for each in sources([index], anatomy.free):
            if each.name in data and data[each.name].ndim == 1 and data[each.name].dtype.kind in "iu":
                levels = np.unique(data[each.name])
                if each is index and levels[0] >= 0:
                    axis = list(node.op.idx_list).index(node.inputs.index(index, 1) - 1)
                    levels = np.arange(anatomy.function([node.inputs[0].shape[axis]])(anatomy.start)[0][0])
                found[each.name] = tuple(levels.tolist())
    return found


def _indexings(anatomy: Anatomy) -> list[tuple[Any, Any]]:
    """Each node that picks from an array by an array, with that index."""
    nodes = toposort(anatomy.model.observed_RVs, blockers=anatomy.free)
    return [(node, index) for node in nodes if isinstance(node.op, AdvancedSubtensor) for index in node.inputs[1:]]


def _is_array(variable: Any) -> bool:
    return isinstance(variable, Constant | SharedVariable) and isinstance(variable.type, pt.TensorType)


def _summaries(anatomy: Anatomy, variable: Any, arrays: dict[Any, np.ndarray]) -> dict[Any, Any]:
    """Figures that the graph takes from all the rows, such as x.mean(), as constants: new rows must not move them."""
    count, found = len(anatomy.observed[variable.name]), {}
    random, of_rows = {*anatomy.model.basic_RVs}, set(arrays)
    for node in toposort([variable], blockers=[*anatomy.free, *arrays]):
        if isinstance(node.op, RNGConsumerOp | MeasurableOp) or random & set(node.inputs):
            random |= set(node.outputs)
        elif of_rows & set(node.inputs):
            of_rows |= set(node.outputs)
            for each in (each for each in node.outputs if getattr(each, "dtype", "").startswith("float")):
                if count not in (value := value_of(each)).shape:
                    found[each] = pt.constant(value)
    return found


def _likelihood(variable: Any, drawn: dict[Any, Any], fixed: dict[Any, Any], lifted: dict[Any, Any]) -> Likelihood:
    (cut,) = with_inputs([variable], fixed | drawn | lifted)
    value = pt.tensor(VALUE, dtype=variable.dtype, shape=(None, *variable.type.shape[1:]))
    return Likelihood(cut, list(drawn.values()), list(lifted.values()), value)


def _agrees(observed: Observed, whole: Likelihood, draws: Values) -> bool:
    """Whether rows score the same alone, or in another order, as among all the rest."""
    expected = whole.log_density({**draws, VALUE: observed.values})
    count = len(observed.values)
    for picks in (np.arange(count - 1, 0, -max(2, count // _PROBED_ROWS)), np.array([count // 2])):
        found = observed.likelihood.log_density({**draws, **observed.at_training(picks)})
        if found.shape[1:] != picks.shape or not np.allclose(found, expected[:, picks], 1e-5, 1e-5, equal_nan=True):
            return False
    return True
