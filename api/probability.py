"""The rules of probability, as `po.probability`: on joint tables, distributions and predictions."""

from posterity.inference.probability.change import transform
from posterity.inference.probability.dimensions import gaussian_radius, polynomial_terms, shell_fraction, sphere_volume
from posterity.inference.probability.estimate import Estimate
from posterity.inference.probability.joint import JointTable
from posterity.inference.probability.rules import between, cdf, covariance, expectation, variance
from posterity.inference.probability.tabulate import bayes, joint

__all__ = [
    "Estimate",
    "JointTable",
    "bayes",
    "between",
    "cdf",
    "covariance",
    "expectation",
    "gaussian_radius",
    "joint",
    "polynomial_terms",
    "shell_fraction",
    "sphere_volume",
    "transform",
    "variance",
]
