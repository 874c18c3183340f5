"""The grid's rows: for each catalog model and each shape of input, a formula and simulated data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

Kind = Literal["number", "class", "density"]

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("regression", "polynomial", "robust", "multilevel"), "number"),
    **dict.fromkeys(("gaussian", "mixture", "categorical"), "density"),
    **dict.fromkeys(("lda", "qda", "naive-bayes", "logistic", "discriminant"), "class"),
}
SAMPLED = ("robust", "logistic", "mixture")  # The others have an exact answer.
SAMPLED_PREDICTIONS = (*SAMPLED, "multilevel")  # No point estimate gives these models' predictions.
LINEAR = ("regression", "polynomial", "robust", "multilevel", "logistic")
DEGREE = 3
COMPONENTS = 2
OPERATIONS = ("read", "fit", "predict", "interval", "LOO", "compare", "check", "decide", "report", "save", "load")


@dataclass(frozen=True)
class Shape:
    """`levels` adds a column of labels. Predictions are made `calls` times over, at `new_rows` rows each."""

    rows: int
    columns: int = 4
    levels: int = 0
    classes: int = 3
    new_rows: int | None = None
    calls: int = 1
    operations: tuple[str, ...] = OPERATIONS
    models: tuple[str, ...] = tuple(KINDS)


def _all_but(*models: str) -> tuple[str, ...]:
    return tuple(name for name in KINDS if name not in models)


_PREDICTING = ("predict", "interval")
SIZES = {"50 rows": Shape(50), "500 rows": Shape(500), "5,000 rows": Shape(5000)}
SHAPES = {
    **SIZES,
    "50,000 rows": Shape(50_000),
    "2,000 x 500": Shape(2000, 500, models=_all_but("polynomial", "mixture", "categorical")),
    "100 x 500": Shape(100, 500, models=_all_but("polynomial", "mixture", "categorical")),
    "1,000 levels": Shape(5000, levels=1000, models=_all_but("polynomial", "gaussian", "mixture")),
    "50 classes": Shape(5000, classes=50, models=tuple(name for name, kind in KINDS.items() if kind == "class")),
    "one row, 20 times": Shape(500, new_rows=1, calls=20, operations=_PREDICTING),
    "1,000,000 new rows": Shape(500, new_rows=1_000_000, operations=_PREDICTING),
}


@dataclass(frozen=True)
class Problem:
    """`model` is a name from `posterity models`, and `size` a key of `SHAPES`."""

    model: str
    size: str

    @property
    def shape(self) -> Shape:
        return SHAPES[self.size]

    @property
    def kind(self) -> Kind:
        return KINDS[self.model]

    @property
    def suits_bambi(self) -> bool:
        """Bambi makes a variable of each term and a column of each level, so plain PyMC is quicker on wide models."""
        return self.model in LINEAR and (self.size in SIZES or bool(self.shape.new_rows))

    @property
    def classes(self) -> int:
        return 2 if self.model == "logistic" and self.size != "50 classes" else self.shape.classes

    @property
    def numbers(self) -> list[str]:
        """The numeric inputs."""
        count = {"polynomial": 1, "mixture": 2, "categorical": 0}.get(self.model, self.shape.columns)
        return [f"x{k}" for k in range(count)]

    @property
    def labels(self) -> list[str]:
        """The inputs that hold labels."""
        if self.model == "categorical":
            return ["g", "h"]
        return ["g"] if self.shape.levels or self.model == "multilevel" else []

    def formula(self, without_last_number: bool = False) -> str:
        numbers = self.numbers[:-1] if without_last_number else self.numbers
        terms = " + ".join([*numbers, *(["(1 | g)"] if self.model == "multilevel" else self.labels)])
        return terms if self.kind == "density" else f"y ~ {terms}"

    def frame(self, new: bool = False) -> pd.DataFrame:
        """The training rows, or new rows from the same source without their response."""
        rows = (new and self.shape.new_rows) or self.shape.rows
        truth, rng, width = np.random.default_rng(0), np.random.default_rng(1 + new), len(self.numbers)
        levels = self.shape.levels or (self.shape.rows // 10 if self.model == "multilevel" else 5)
        slopes, effects = truth.normal(size=width) / np.sqrt(max(width, 1)), truth.normal(size=levels)
        codes, x = rng.permutation(rows) % levels, rng.normal(size=(rows, width))
        hidden = rng.permutation(rows) % (COMPONENTS if self.model == "mixture" else self.classes)
        if self.kind == "class":
            x += truth.normal(size=(self.classes, width))[hidden] / np.sqrt(width)
        if self.model == "mixture":
            x[:, 0] += 4 * hidden
        frame = pd.DataFrame(x, columns=self.numbers)
        columns = {"g": np.char.add("g", codes.astype(str)), "h": np.char.add("h", hidden.astype(str))}
        frame = frame.assign(**{name: columns[name] for name in self.labels})
        if new or self.kind == "density":
            return frame
        if self.kind == "class":
            return frame.assign(y=np.char.add("c", hidden.astype(str)))
        curve = np.sin(2 * x[:, 0]) if self.model == "polynomial" else x @ slopes
        noise = rng.standard_t(4, rows) if self.model == "robust" else rng.normal(size=rows)
        return frame.assign(y=curve + bool(self.labels) * effects[codes] + noise)

    def loss(self) -> pd.DataFrame:
        """A loss matrix over the classes."""
        names = sorted(f"c{k}" for k in range(self.classes))
        values = np.random.default_rng(0).uniform(1, 5, (self.classes,) * 2) * (1 - np.eye(self.classes))
        return pd.DataFrame(values, names, names)


PROBLEMS = [Problem(model, size) for size, shape in SHAPES.items() for model in shape.models]
