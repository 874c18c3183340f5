import math

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

from posterity.inference.posterior import Draws
from posterity.inference.sampling.convergence import Convergence
from posterity.inference.sampling.digests import Digests
from posterity.inference.sampling.evidence import bridge
from posterity.inference.sampling.laplace import find_mode
from posterity.inference.sampling.left_out import _score
from posterity.inference.sampling.metropolis import Untrusted, run_chain
from posterity.inference.sampling.posterior import trimmed
from posterity.inference.sampling.psis import smoothed_weights
from posterity.inference.sampling.student import StudentTable
from posterity.inference.sampling.sums import sum_log1p

SHAPES = np.array([12.0, 30.0])


def log_gammas(points):
    """The logs of two Gamma variables: skewed, with the integral Gamma(12) Gamma(30)."""
    return (SHAPES * points - np.exp(points)).sum(axis=1)


LOG_INTEGRAL = sum(map(math.lgamma, SHAPES))


def test_faults_name_the_variable():
    rng = np.random.default_rng(0)
    good, stuck = rng.normal(size=(2000, 3)), np.repeat([0, 0, 0, 3], 500) + rng.normal(size=2000)
    assert not Convergence.of({"good": good, "fixed": np.ones(2000)}, 4).faults
    faults = Convergence.of({"good": good, "stuck": stuck}, 4, divergences=2).faults
    assert faults[0] == "2 divergent transitions"
    assert ["for stuck" in fault for fault in faults[1:]] == [True, True]


@pytest.mark.parametrize(
    ("count", "efficiency"), [(100, 1.0), (400, 0.6), (1000, 0.3), (3600, 1.0), (4000, 0.05), (4000, 0.6)]
)
def test_psis_equals_arviz(count, efficiency):
    likelihood = -(np.random.default_rng(0).normal(1, 1, (20, count)) ** 2) * np.geomspace(0.001, 1, 20)[:, None]
    log_weights, shapes = array_stats.psislw(likelihood, r_eff=efficiency)
    weights, ours = smoothed_weights(-likelihood, efficiency)
    np.testing.assert_allclose(weights, np.exp(log_weights), rtol=1e-8)
    np.testing.assert_allclose(ours, shapes, atol=1e-8)
    for correction in (None, np.zeros(count)):
        scores, fitted, found, _ = _score(likelihood, efficiency, correction)
        np.testing.assert_allclose(scores, logsumexp(log_weights + likelihood, axis=1), atol=1e-9)
        np.testing.assert_allclose(fitted, logsumexp(likelihood, axis=1) - math.log(count), atol=1e-9)
        np.testing.assert_allclose(found, shapes, atol=1e-8)


def test_a_constant_likelihood_scores_that_constant():
    scores, _, shapes, _ = _score(np.full((1, 1000), -1.5), 1.0, None)
    assert (scores[0], shapes[0]) == pytest.approx((-1.5, 0), abs=1e-12)


def test_laplace_is_exact_for_a_gaussian_in_any_units():
    scales, correlation = np.array([1e-3, 1.0, 50.0]), 0.7 + 0.3 * np.eye(3)
    mean, covariance = np.array([1, -2, 3]) * scales, correlation * scales * scales[:, None]
    standard = stats.multivariate_normal(np.zeros(3), correlation)
    mode = find_mode(lambda x: np.atleast_1d(standard.logpdf((x - mean) / scales)), np.zeros(3))
    assert mode.converged
    np.testing.assert_allclose(mode.centre, mean, rtol=1e-6)
    np.testing.assert_allclose(mode.root @ mode.root.T, covariance, rtol=1e-5)
    assert mode.log_integral == pytest.approx(np.log(scales).sum(), abs=1e-5)


def test_the_chain_follows_a_skewed_density_into_its_tails():
    chain = run_chain(log_gammas, find_mode(log_gammas, np.zeros(2)), 40_000, np.random.default_rng(0))
    levels = np.array([0.005, 0.05, 0.5, 0.95, 0.995])
    below = (np.exp(chain.points[:, :1]) < stats.gamma(SHAPES[0]).ppf(levels)).mean(axis=0)
    assert (abs(below - levels) < 4 * np.sqrt(levels * (1 - levels) / 15_000)).all()
    assert abs(chain.evidence.value - LOG_INTEGRAL) < 4 * chain.evidence.error < 0.02


def test_the_chain_weighs_distant_peaks():
    def two_peaks(points):
        return np.logaddexp(
            stats.norm.logpdf(points[:, 0], -30, 0.1) + math.log(3), stats.norm.logpdf(points[:, 0], 30)
        )

    first, second = (find_mode(two_peaks, np.array([start])) for start in (-30.1, 29.0))
    chain = run_chain(two_peaks, first, 8000, np.random.default_rng(0), [second])
    assert (chain.points < 0).mean() == pytest.approx(0.75, abs=0.02)
    assert chain.evidence.value == pytest.approx(math.log(4), abs=0.02)


def test_the_chain_refuses_a_curved_ridge():
    def ridge(points):
        return -0.5 * (points[:, 0] ** 2 + ((points[:, 1] - points[:, 0] ** 2) / 0.05) ** 2)

    with pytest.raises(Untrusted):
        run_chain(ridge, find_mode(ridge, np.zeros(2)), 4000, np.random.default_rng(0))


def test_the_bridge_states_its_own_error():
    rng = np.random.default_rng(0)
    found = [bridge(log_gammas, np.log(rng.gamma(SHAPES, size=(1000, 2))), 4, rng) for _ in range(60)]
    errors = np.array([(each.value - LOG_INTEGRAL) / each.error for each in found])
    assert abs(errors.mean()) < 0.5
    assert 0.7 < errors.std() < 1.4


def test_grouped_products_survive_overflow():
    rng = np.random.default_rng(0)
    matrix, columns = rng.normal(size=(301, 3)), rng.normal(size=(3, 700)) * np.geomspace(0.01, 1, 700)
    matrix[100] *= 1e4
    found = sum_log1p(matrix, columns, 1, np.exp, lambda logits: np.logaddexp(0, logits[:, 0]))
    np.testing.assert_allclose(found, np.logaddexp(0, matrix @ columns).sum(axis=0), rtol=1e-12)


def test_digests_keep_the_mean_and_covariance():
    values = np.random.default_rng(0).gamma(3, size=(4000, 4)) @ np.triu(np.ones((4, 4)))
    for tier in Digests(np.column_stack([values, np.ones(4000)])).tiers:
        np.testing.assert_allclose(tier.mean(axis=0), [*values.mean(axis=0), 1])
        np.testing.assert_allclose(np.cov(tier[:, :4].T, ddof=0), np.cov(values.T, ddof=0))


@pytest.mark.parametrize("nu", [1.0, 4.0, 200.0])
def test_the_tabulated_cdf_is_students(nu):
    z, table = np.linspace(-4, 4, 999), StudentTable(np.array([nu]))
    np.testing.assert_allclose(table.cdf_and_slope(table.level(np.array(nu)), z)[0], stats.t.cdf(z, nu), rtol=0.01)


def test_trimming_gives_exactly_the_count():
    draws = Draws({"x": np.arange(2000)}, chains=4)
    assert [(len(each), each.chains) for each in (trimmed(draws, n) for n in (1, 102, 1000))] == [
        (1, 1),
        (102, 2),
        (1000, 4),
    ]


@pytest.mark.parametrize("fault", ["none", "place", "spread", "slow", "tail"])
def test_one_bad_quantity_among_many_is_found(fault):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 400))
    bad = values[:, 123]
    if fault == "place":
        bad[:1000] += 0.5
    elif fault == "spread":
        bad[:1000] *= 1.8
    elif fault == "slow":
        bad[:] = np.repeat(rng.normal(size=200), 20) + 0.1 * bad
    elif fault == "tail":
        bad[1500:1650] = -2 - abs(bad[1500:1650])
    screened, alone = (Convergence.of({"w": each}, 4) for each in (values, bad))
    assert bool(screened.faults) == bool(alone.faults) == (fault != "none")
    assert screened.ess <= alone.ess or fault == "none"
