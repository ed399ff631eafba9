"""Integrals over four and six effects, against multivariate normal rectangles."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mixedcog as mc
from mixedcog.numerics.rules import Ladder, ProductLadder

CUTS = np.array([-np.inf, -1.2, 0.0, 1.0, np.inf])


def sample(effects, subjects=40, visits=7):
    rng = np.random.default_rng(effects)
    z = np.c_[np.ones(subjects * visits), rng.normal(size=(subjects * visits, effects - 1))]
    covariance = 0.3 * np.eye(effects) + 0.1
    u = rng.multivariate_normal(np.zeros(effects), covariance, subjects).repeat(visits, axis=0)
    latent = 0.5 * z[:, 1] + (z * u).sum(axis=1) + rng.normal(size=len(z))
    columns = {f"z{k}": z[:, k] for k in range(1, effects)}
    data = pd.DataFrame(columns).assign(id=np.arange(len(z)) // visits)
    return data.assign(y=np.searchsorted(CUTS, latent) - 1), z, covariance


@pytest.mark.parametrize(("effects", "allowed"), [(4, 0.01), (6, 0.1)])
def test_the_likelihood_matches_rectangle_probabilities(effects, allowed):
    data, z, covariance = sample(effects)
    names = ["Intercept", *(f"z{k}" for k in range(1, effects))]
    formula = f"y ~ z1 + ({' + '.join(names[1:])}|id)"
    model = mc.latent_process(formula, data, latent_scale="residual")
    cuts = iter(CUTS[1:])

    def value(name):
        if name.startswith(("var(", "cov(")):
            terms = [names.index(x.strip()) for x in name[4:-1].split(",")]
            return covariance[terms[0], terms[-1]]
        return 0.5 if name == "z1" else next(cuts)

    found = model.loglikeobs([value(name) for name in model.parameters.names])
    expected = []
    for _, rows in data.groupby("id"):
        own, y = z[rows.index], rows["y"].to_numpy()
        latent = stats.multivariate_normal(
            0.5 * own[:, 1], own @ covariance @ own.T + np.eye(len(y)), seed=0
        )
        latent.abseps, latent.maxpts = 0.0, 50_000
        expected.append(np.log(latent.cdf(CUTS[y + 1], lower_limit=CUTS[y])))
    # Errors of either sign add up as a root: this is the promise for 500 such subjects.
    errors = found - expected
    assert abs(errors.sum()) < allowed * np.sqrt(len(errors) / 500)
    assert np.sqrt(500 * np.mean(errors**2)) < allowed


def test_integrals_that_cannot_be_refined_give_no_fit_and_no_value(monkeypatch):
    model = mc.latent_process("y ~ z1 + (z1|id)", sample(2)[0])
    params = model.fit().params
    monkeypatch.setattr(Ladder, "most_work", (0, 0))
    with pytest.raises(ValueError, match="cannot be made accurate"):
        model.loglike(params * np.where(params.index.str.contains(r"var\(|cov\("), 400, 20))
    monkeypatch.setattr(ProductLadder, "tolerance", 1e-12)
    fit = mc.latent_process(model.formula, sample(2)[0]).fit_quietly()
    assert not fit.converged
    assert "could not be made accurate" in fit.findings[0].message
