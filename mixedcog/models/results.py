"""The results class: a `Fit`, with the functions of it as statsmodels' methods."""

from typing import Any, NoReturn, Self

from statsmodels.base.model import GenericLikelihoodModelResults

from mixedcog import summary as summaries
from mixedcog.plotting import figures
from mixedcog.plotting.battery import plot_information
from mixedcog.plotting.events import plot_event
from mixedcog.plotting.norms import plot_centiles, plot_subject
from mixedcog.reporting import classes, means
from mixedcog.results import (
    battery,
    components,
    confidence,
    discrete,
    effects,
    events,
    inference,
    norms,
    prediction,
    resampling,
    residuals,
)
from mixedcog.results.estimate import Estimate
from mixedcog.results.fit import Fit
from mixedcog.results.group_effects import group_effects
from mixedcog.results.one_test import takes_test
from mixedcog.results.smooth_terms import smooth_terms
from mixedcog.spec.model import Model
from mixedcog.storage import saving
from mixedcog.storage.anonymous import anonymous
from mixedcog.storage.archive import File


class MixedResults(Fit, GenericLikelihoodModelResults):
    """A fitted ``LatentProcessModel`` or ``MixedGAMLSS``."""

    #: A `MixedModel`, whose module imports this one.
    model: Any
    scale = 1.0
    use_t = property(lambda fit: fit.reml)

    def __init__(
        self, model: Model, estimate: Estimate, kept: dict[str, Any] | None = None
    ) -> None:
        # statsmodels' constructor counts rows where subjects matter, and keeps the data.
        Fit.__init__(self, model, estimate, dict(kept or {}))
        self._cache: dict[str, Any] = {}

    summary = summaries.summary
    conf_int = confidence.conf_int
    cov_params = inference.cov_params
    normalized_cov_params = property(inference.normalized_cov_params)
    t_test = inference.t_test
    wald_test = inference.wald_test
    f_test = inference.f_test
    wald_test_terms = inference.wald_test_terms
    t_test_pairwise = inference.t_test_pairwise
    effects_at_means = inference.effects_at_means
    covjac = property(inference.covjac)
    covjhj = property(inference.covjhj)
    discrete_loglike = discrete.discrete_loglike
    llf_discrete = property(discrete.llf_discrete)
    aic_discrete = property(discrete.aic_discrete)

    cov_re = property(components.cov_re)
    predict_random_effects = components.predict_random_effects
    random_effects = property(components.random_effects)
    group_effects = property(group_effects)
    smooth_terms = property(smooth_terms)
    predict_posterior = components.predict_posterior
    posterior = property(components.fitted_posterior)
    classify = components.classify
    most_likely_class = property(components.most_likely_class)
    mass_points = property(components.mass_points)
    bse_mass_points = property(components.bse_mass_points)
    mixing_summary = property(components.mixing_summary)
    class_sizes = property(components.class_sizes)
    mean_posterior = property(components.mean_posterior)
    entropy = property(components.entropy)
    icl = property(components.icl)
    membership_odds_ratios = components.membership_odds_ratios
    class_means = mass_points
    class_predictors = classes.class_predictors
    class_outcome = classes.class_outcome

    tests = property(battery.tests)
    specific_effects = battery.specific_effects
    crosswalk = battery.crosswalk

    predict = takes_test(prediction.predict, every=True)
    get_prediction = takes_test(prediction.get_prediction)
    marginal_means = takes_test(means.marginal_means)
    slopes = takes_test(means.slopes)
    quantiles = takes_test(norms.quantiles, every=True)
    centile = takes_test(norms.centile, every=True)
    contrast = takes_test(effects.contrast)
    years_equivalent = takes_test(effects.years_equivalent)
    odds_ratios = takes_test(effects.odds_ratios)
    hazard_ratios = events.hazard_ratios
    predict_event = events.predict_event
    fittedvalues = property(takes_test(residuals.fittedvalues, every=True))
    fittedvalues_marginal = property(takes_test(residuals.fittedvalues_marginal, every=True))
    resid = property(takes_test(residuals.resid, every=True))
    resid_quantile = takes_test(residuals.resid_quantile)
    simulate = takes_test(resampling.simulate)
    bootstrap = resampling.bootstrap

    plot_link = takes_test(figures.plot_link)
    plot_information = plot_information
    plot_trajectories = takes_test(figures.plot_trajectories)
    plot_centiles = takes_test(plot_centiles)
    plot_subject = takes_test(plot_subject)
    plot_components = takes_test(figures.plot_components)
    plot_residuals = takes_test(figures.plot_residuals)
    plot_fit = takes_test(figures.plot_fit)
    plot_event = plot_event

    save = saving.save

    def remove_data(self) -> None:
        """Forget every id, score, covariate row and estimate for a subject.

        The summary, tests, and prediction and simulation for new data still work. The
        model on which ``fit`` was called keeps its data.

        Raises
        ------
        ValueError
            If a formula looks values up by subject, as ``id.map(lookup)`` does.

        Notes
        -----
        What remains describes the sample as a whole: the estimates, the counts, the
        levels of factors and of the score, each covariate's mean and rounded range, and
        the rounded knots of splines, which move predictions very slightly.
        A mass point that holds one subject is still that subject's trajectory.
        """
        bare = anonymous(self)
        self.__dict__ = type(self)(bare.model, bare.estimate, bare.kept).__dict__

    @classmethod
    def load(cls, fname: File, *, trusted: bool = False) -> Self:
        """Open a fit that ``save`` wrote, in this release or an earlier one.

        Parameters
        ----------
        fname : path or binary file
        trusted : bool
            Let the formula import the modules that it names and run any code. By default it may
            use only mixedcog's formula functions and NumPy's maths.

        Raises
        ------
        ValueError
            If the file is damaged, of another kind or from a newer release, or needs ``trusted``.
        """
        fit = saving.read(fname, trusted is True)
        kind = Model.classes[fit.structure.observation.noun]
        return cls(kind(fit.structure, fit.model.kept_rows), fit.estimate, fit.kept)

    # What else statsmodels expects.

    @property
    def _adapter(self) -> Any:
        """The model, which here is one of ``Model.classes``."""
        return self.model

    @property
    def endog(self) -> Any:
        """The model's ``endog``."""
        return self._adapter.endog

    @property
    def exog(self) -> Any:
        """The model's ``exog``."""
        return self._adapter.exog

    @property
    def score_obsv(self) -> Any:
        """Each subject's score at the estimates."""
        return self._adapter.score_obs(self.params)

    @property
    def hessv(self) -> Any:
        """The Hessian at the estimates."""
        return self._adapter.hessian(self.params)

    @property
    def _results(self) -> Self:
        """What statsmodels' ``MICE`` pools: it expects a wrapper with the results inside."""
        return self

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "This statsmodels method does not apply to a mixed model. For robust standard "
            'errors use fit(cov_type="robust"); for nonlinear effects, contrast or bootstrap.'
        )

    get_nlfun = initialize = _get_robustcov_results = _get_wald_nonlinear = _refuse


load = MixedResults.load
