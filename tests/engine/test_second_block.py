"""A second block, of Poisson counts that share the random intercept, needs no new engine."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mixedcog as mc
from mixedcog.density import Density, Derivatives, Family
from mixedcog.engine.block import Block, Linear, RandomDesign
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.objective import Objective
from mixedcog.engine.segments import Segments
from mixedcog.optimise.maximise import maximise
from mixedcog.params.group import COVARIANCE, Group
from mixedcog.params.layout import Layout
from mixedcog.response import Response


class Poisson(Family):
    def density(self, eta, predictors, response):
        mean, y = np.exp(eta), response.y
        log = y * eta - mean - special.gammaln(y + 1)
        return Density(log, lambda every: Derivatives([y - mean], {(0, 0): -mean}))


def test_a_second_block_with_a_subject_who_has_no_rows_in_it():
    fit = mc.latent_process("calc ~ age + (1|id)", mc.datasets.ageing_cohort(30)).fit_quietly()
    data, rng = fit.model.grouped, np.random.default_rng(0)
    counts = np.r_[2, 0, rng.integers(0, 4, 28)]
    y, ones = rng.poisson(3, counts.sum()).astype(float), np.ones((1, counts.sum()))
    linear = Linear(("falls",), ones, random={data.sources[0].name: RandomDesign(0.3 * ones)})
    falls = Block(Segments(counts), (linear,), Poisson(), Response(y))
    both = Objective(((1.0, Likelihood.of(replace(data, blocks=(*data.blocks, falls)))),))
    layout = Layout((*fit.structure.layout.groups, Group("falls", 1)))
    best = maximise(both, layout.point({x: fit.point[x] for x in fit.point.layout.by_name}), 100)
    assert best.converged

    # Each subject's integral on a fine grid, with the counts' probabilities from SciPy.
    u = np.linspace(-8, 8, 801)[:, None]
    (at,) = data.blocks_at(best.point, data.factor(best.point), inside=True)
    log = at.density([at.centres[0] + u * at.loadings[0]]).log @ np.eye(30).repeat(data.counts, 0)

    def by_subject(rate):
        mean = np.exp(rate + 0.3 * u * best.point[COVARIANCE].item())
        joint = log + stats.poisson.logpmf(y, mean) @ np.eye(30).repeat(counts, 0)
        return special.logsumexp(joint + stats.norm.logpdf(u), b=0.02, axis=0)

    rate = best.point["falls"].item()
    assert_allclose(best.objective.loglik(best.point), by_subject(rate), atol=1e-4)
    assert_allclose(optimize.minimize_scalar(lambda x: -by_subject(x).sum()).x, rate, atol=1e-3)
