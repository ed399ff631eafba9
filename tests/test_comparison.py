"""compare, lr_test, select_components and bootstrap_lr_test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2, norm
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import mixedcog as mc

BASE = "mmse ~ age*educ + (1|id)"
SLOPE = "mmse ~ age*educ + (age|id)"
RANGE = (0, 30)


def fit(data, formula=BASE, **options):
    options.setdefault("score_range", RANGE)
    if "family" in options:
        return mc.mixed_gamlss(formula, data, **options).fit_quietly()
    return mc.latent_process(formula, data, **{"link": "linear"} | options).fit_quietly()


@pytest.fixture(scope="module")
def data(cohort):
    kept = cohort[cohort["id"].isin(cohort["id"].unique()[:150])].dropna(subset="mmse")
    return kept.assign(t=(kept["age"] - 75) / 10, w=1 + kept["id"].factorize()[0] % 3)


@pytest.fixture(scope="module")
def shuffled(data):
    return data.sample(frac=1, random_state=0).reset_index(drop=True)


def classes(gap, seed):
    """120 subjects in two classes whose levels differ by ``gap``."""
    rng = np.random.default_rng(seed)
    subject, t = np.divmod(np.arange(480), 4)
    level = gap * (np.arange(120) < 40) + rng.normal(size=120)
    return pd.DataFrame({"id": subject, "t": t, "y": level[subject] - t + rng.normal(size=480)})


def class_model(frame, count=2):
    return mc.latent_process("y ~ t + (1|id)", frame, link="linear", mixing=mc.LatentClasses(count))


class TestCompare:
    def test_paquid_matches_the_reference_discrete_likelihoods(self, paquid):
        links = ["threshold", "linear", "beta"]
        table = mc.compare({x: fit(paquid, "MMSE ~ t*CEP + (t|ID)", link=x) for x in links})
        assert list(table.index) == links
        assert list(table["n_params"]) == [33, 8, 10]
        assert_allclose(table["llf"], [-4598.022, -5451.913, -4647.289], atol=0.01)
        assert_allclose(table["bic"], table["deviance"] + np.log(500) * table["n_params"])
        assert table["delta_aic"].round().tolist() == [0, 1658, 53]

    def test_a_density_becomes_the_probability_of_the_rounded_score(self, data):
        ols = smf.ols("mmse ~ age", data).fit()
        y, sd = data["mmse"], np.sqrt(ols.ssr / ols.nobs)
        upper = np.where(y == 30, 1, norm.cdf(y + 0.5, ols.fittedvalues, sd))
        lower = np.where(y == 0, 0, norm.cdf(y - 0.5, ols.fittedvalues, sd))
        table = mc.compare([fit(data, "mmse ~ age", family="normal"), fit(data)])
        assert_allclose(table["llf"].iloc[0], np.log(upper - lower).sum(), atol=1e-3)
        # The fit that names no subjects must not pay a larger penalty for it.
        assert_allclose(table["bic"] - table["deviance"], np.log(150) * table["n_params"])

    def test_continuous_scores_keep_their_densities(self, data):
        blur = np.random.default_rng(0).uniform(-0.5, 0.5, len(data))
        scaled = data.assign(mmse=(data["mmse"] + blur).clip(0, 30) / 30)
        fits = [fit(scaled, link=link, score_range=(0, 1)) for link in ("linear", "beta")]
        assert_allclose(mc.compare(fits)["aic"], [each.aic for each in fits])
        with pytest.raises(ValueError, match=r"censors .* no common scale"):
            mc.compare([fits[0], fit(scaled, family="tobit", score_range=(0, 1))])

    def test_the_same_data_in_other_forms(self, data, shuffled):
        repeated = pd.concat(
            data[data["w"] > k].assign(id=lambda x, k=k: x["id"].astype(str) + f"-{k}")
            for k in range(3)
        )
        pairs = [
            (fit(data), fit(shuffled)),
            (fit(data), fit(shuffled.set_axis([0] * len(data)).assign(age=lambda x: x["t"]))),
            (fit(data), fit(data.assign(id="P" + data["id"].astype(str), age=-data["age"]))),
            (fit(data, freq_weights="w"), fit(shuffled, freq_weights="w")),
            (fit(data, freq_weights="w"), fit(repeated)),
            (
                fit(data, family="binomial"),
                fit(shuffled, "cbind(mmse, 30 - mmse) ~ age*educ + (1|id)", family="binomial"),
            ),
        ]
        for pair in pairs:
            assert mc.compare(pair)["delta_aic"].max() < 0.01

    def test_refuses_other_rows_and_outcomes(self, data):
        base = fit(data)
        gappy = data.assign(x=np.where(np.arange(len(data)) < 9, np.nan, data["t"] ** 2))
        message = f"different rows, {len(data)} and {len(data) - 9} .*missing in x"
        with pytest.raises(ValueError, match=message):
            mc.compare([base, fit(gappy, BASE + " + x")])
        with pytest.raises(ValueError, match=r"different outcomes, mmse and sqrt\(mmse\)"):
            mc.compare([base, fit(data, "sqrt(mmse) ~ age*educ + (1|id)")])
        with pytest.raises(ValueError, match="different rows or outcome"):
            mc.compare([fit(data.iloc[3:]), fit(data.iloc[:-3])])
        # Two visits of one subject with the same score differ in their age alone.
        twin = data.index[data.duplicated(["id", "mmse"], keep=False)][0]
        same = data.index[(data[["id", "mmse"]] == data.loc[twin, ["id", "mmse"]]).all(axis=1)]
        with pytest.raises(ValueError, match="different rows or outcome"):
            mc.compare([fit(data.drop(same[0])), fit(data.drop(same[1]))])

    def test_refuses_or_flags_unsound_fits(self, data):
        base, stripped = fit(data), fit(data)
        stripped.remove_data()
        for function in (lambda *fits: mc.compare(fits), mc.lr_test):
            with pytest.raises(ValueError, match="sampling weights"):
                function(base, fit(data, SLOPE, weights="w"))
            with pytest.raises(ValueError, match="lost its data"):
                function(base, stripped)
            with pytest.raises(TypeError, match=r"fit\(\) first"):
                function(base, base.model)
        early = mc.latent_process(SLOPE, data).fit_quietly(maxiter=1)
        with pytest.warns(ConvergenceWarning, match="'early' did not converge"):
            mc.compare({"base": base, "early": early})


class TestLikelihoodRatio:
    def test_matches_mixedlm_whatever_the_order_and_units(self, data, shuffled):
        small, large = (
            smf.mixedlm(formula, data, groups="id").fit(reml=False).llf
            for formula in ("mmse ~ t", "mmse ~ t + sex")
        )
        fits = fit(data, "mmse ~ t + (1|id)"), fit(shuffled, "mmse ~ age + sex + (1|id)")
        for test in (mc.lr_test(*fits), mc.lr_test(*fits[::-1])):
            assert_allclose(test.statistic, 2 * (large - small), atol=1e-3)
            assert_allclose(test.pvalue, chi2.sf(test.statistic, 1))
            assert (test.df, test.distribution) == (1, "chi2(1)")

    @pytest.mark.parametrize(
        ("small", "large", "df", "boundary"),
        [
            ({}, {"formula": SLOPE}, 2, ("var(age)",)),
            ({}, {"formula": BASE + " + (0 + t|id)"}, 1, ("var(t)",)),
            ({"formula": "mmse ~ age*educ + (t||id)"}, {"formula": SLOPE}, 1, ()),
            ({"formula": "mmse ~ age*educ"}, {"formula": SLOPE}, 3, ("var(Intercept)", "var(age)")),
            ({"family": "binomial"}, {"family": "betabinomial"}, 1, ("sigma",)),
            ({}, {"family": "t"}, 1, ("nu",)),
            ({}, {"family": "normal", "sigma": "age"}, 1, ()),
            ({"family": "normal"}, {"link": "beta"}, 2, ()),
            ({}, {"link": mc.links.Splines(3, "equal")}, 3, ()),
            ({"formula": "mmse ~ offset(t) + (1|id)"}, {}, 3, ()),
            ({"mixing": mc.MassPoints(2)}, {"mixing": mc.LatentClasses(2)}, 1, ("var(Intercept)",)),
        ],
    )
    def test_reference_distribution(self, data, shuffled, small, large, df, boundary):
        test = mc.lr_test(fit(data, **small), fit(shuffled, **large))
        assert (test.df, test.boundary) == (df, boundary)
        tail = np.nan_to_num(chi2.sf(test.statistic, [df - bool(boundary), df])).mean()
        assert_allclose(test.pvalue, tail if test.statistic else 1.0)
        assert ("boundary-corrected" in repr(test)) == bool(boundary)
        assert ("conservative" in test.distribution) == (len(boundary) > 1)

    @pytest.mark.parametrize(
        ("small", "large", "message"),
        [
            ({"formula": "mmse ~ sex + (1|id)"}, {}, "not nested: only the smaller has sex"),
            ({}, {}, "same model or are not nested"),
            ({}, {"link": "threshold"}, "not nested"),
            ({"link": "sqrt"}, {"link": "beta"}, "not nested"),
            ({"family": "normal"}, {"family": "tobit", "sigma": "age"}, "not nested"),
            ({"family": "binomial", "link": "probit"}, {"family": "betabinomial"}, "not nested"),
            ({"family": "binomial"}, {"family": "betabinomial", "sigma": "t"}, "invalid"),
            ({"formula": "mmse ~ age + (age|id)"}, {"formula": BASE + " + sex"}, "random effects"),
            ({"formula": "mmse ~ offset(t^2) + (1|id)"}, {}, "offsets differ"),
            ({"formula": "mmse ~ age + (1|wave)"}, {}, "different subjects"),
            ({"mixing": mc.MassPoints(2)}, {"mixing": mc.MassPoints(3)}, "invalid.*BIC.*bootstrap"),
        ],
    )
    def test_refusals(self, data, small, large, message):
        with pytest.raises(ValueError, match=message):
            mc.lr_test(fit(data, **small), fit(data, **large))


class TestSelection:
    def test_paquid_path_matches_the_reference(self, paquid):
        fitted = fit(paquid, "MMSE ~ t*CEP + (t|ID)", family="normal", mixing=mc.MassPoints(2))
        selection = mc.select_components(fitted, [4, 2, 3])
        assert_allclose(selection.table["deviance"] / 2, [5822.112, 5700.060, 5608.271], atol=0.01)
        assert selection.table["n_params"].to_dict() == {2: 8, 3: 11, 4: 14}
        assert selection.best is selection.results[4]
        assert "end of the range" in repr(selection)

    def test_bic_finds_two_classes(self):
        selection = mc.select_components(class_model(classes(8, 0)), range(1, 4), "bic")
        assert selection.best_k == 2
        assert not selection.at_end
        row = selection.table.loc[2]
        assert_allclose(row["smallest_class"], 1 / 3, atol=0.01)
        assert row["entropy"] > 0.98
        assert row["icl"] >= row["bic"]
        assert "Entropy" in selection.summary().as_latex()

    def test_bad_requests(self, data):
        points = mc.latent_process(BASE, data, mixing=mc.MassPoints(2))
        for options, message in [
            ({"k": []}, "empty"),
            ({"k": [0, 1]}, "at least 1"),
            ({"criterion": "icl"}, "aic, bic"),
        ]:
            with pytest.raises(ValueError, match=message):
                mc.select_components(points, **options)
        with pytest.raises(ValueError, match="MassPoints"):
            mc.select_components(mc.latent_process(BASE, data))


class TestBootstrap:
    def test_rejects_one_class_when_there_are_two(self):
        frame = classes(8, 1)
        gaussian = mc.latent_process("y ~ t + (1|id)", frame, link="linear").fit()
        large = class_model(frame).fit()
        test = mc.bootstrap_lr_test(gaussian, large, n=9, rng=0)
        assert_allclose(test.statistic, 2 * (large.llf - gaussian.llf))
        assert (test.pvalue, test.n_failed) == (0.1, 0)
        # Drawn from one class, the statistic is near a chi-square on 2 degrees of freedom.
        assert 0.5 < test.replicates.mean() < 6
        again = mc.bootstrap_lr_test(gaussian, large, n=2, rng=0)
        assert_array_equal(again.replicates, test.replicates[:2])
        assert "9 replicates" in repr(test)

    def test_refuses_other_differences(self):
        frame = classes(8, 1)
        flat = mc.latent_process("y ~ 1 + (1|id)", frame, link="linear").fit()
        with pytest.raises(ValueError, match="number of components alone"):
            mc.bootstrap_lr_test(flat, class_model(frame).fit())
        with pytest.raises(ValueError, match="Use lr_test"):
            mc.bootstrap_lr_test(flat, class_model(frame, 1).fit())
