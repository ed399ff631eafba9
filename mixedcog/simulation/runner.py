"""Run a study's samples, in parallel and resumably."""

import os
from collections.abc import Iterable, Mapping

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from mixedcog._warn import warn
from mixedcog.parallel import Seed, check_count, run_tasks, seeds
from mixedcog.results.estimand import normal_quantile
from mixedcog.simulation.checkpoint import Checkpoint
from mixedcog.simulation.population import Population
from mixedcog.simulation.study import Study
from mixedcog.simulation.trial import Analysis, Terms, Trial, find_targets, statistics_in

# Failures are rarely random, so leaving out more than this share may distort the rest.
_TOLERATED_FAILURES = 0.05


def run_study(
    population: Population,
    models: Mapping[str, Analysis] | None = None,
    *,
    terms: Terms = None,
    n_subjects: int | Iterable[int] = 500,
    n_samples: int = 500,
    alpha: float = 0.05,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Study:
    """Fit models to many samples of a population: type I error or power, bias and coverage.

    Parameters
    ----------
    population : Population
        The truth.
    models : dict, optional
        A name for each model, all of which are fitted to the same samples. By default, the
        true model alone. Each is one of:

        - a dict of keywords for ``from_formula``, such as ``{"link": "linear"}`` or
          ``{"family": "binomial"}``. ``formula``, ``score_range`` and ``latent_scale`` are the
          population's unless given; the rest have their usual defaults.
        - None, for the true model.
        - a function of a sample's DataFrame that returns a model or its results. Use this
          for robust standard errors, to drop visits first, or for a formula that uses your
          own functions or constants.
    terms : str, sequence of str or dict, optional
        The parameters to study; by default, the fixed effects. Bias and coverage need a true
        value on the fitted model's scale: the population's is used if it is 0 or the scales
        match, and a dict ``{term: true value}`` states it for every model. In place of a
        value, the dict may give a function of a fit that returns one of ``marginal_means``,
        ``slopes`` or their differences. Its true value is worked out from the population.
    n_subjects : int or sequence of int
        The sample size, or several.
    n_samples : int
        Samples of each size. With 500, a rate of 5% has a Monte Carlo error of 1 point.
    alpha : float
        The level of the two-sided Wald tests; intervals have level ``1 - alpha``.
    rng : int or Generator
        The seed. Results are the same however the work is spread, and more samples or more
        sizes leave the earlier ones unchanged.
    n_jobs : int, optional
        The number of processes; -1 uses every core. For a Dask cluster, make a ``Client`` and
        run the study inside ``with joblib.parallel_config(backend="dask"):``.
    checkpoint : path, optional
        A file to which each finished sample is added. The same call then resumes from it, and
        may ask for more samples or sizes. A file from a different study is refused, as it is
        once an analysis function has been edited.

    Returns
    -------
    Study
        With a warning if over 5% of a model's fits failed.
    """
    if not isinstance(population, Population):
        raise TypeError(
            f"run_study takes a Population; got {type(population).__name__}. Make one with "
            "Population.from_fit(results) or Population.from_params(...)."
        )
    models = {population.model.structure.observation.name: None} if models is None else models
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dict by name, such as {"linear": {"link": "linear"}}.')
    listed = n_subjects if isinstance(n_subjects, Iterable) else [n_subjects]
    sizes = sorted({check_count("n_subjects", size, 2) for size in listed})
    if not sizes:
        raise ValueError("n_subjects is empty. Give a sample size, or several.")
    n_samples = check_count("n_samples", n_samples)
    normal_quantile(alpha)
    if checkpoint is not None and rng is None:
        raise ValueError("A study with rng=None cannot be resumed. Give a seed, such as rng=0.")

    entropy = np.asarray(seeds(rng, 1)[0].entropy).tolist()
    targets = find_targets(population, models, terms)
    trial = Trial(population, dict(models), targets, entropy, alpha, statistics_in(terms))
    file = None if checkpoint is None else Checkpoint(checkpoint, trial)
    done = {(x.n_subjects, x.sample): x for x in (file.outcomes if file else ())}
    # Sizes alternate, so that the progress bar's estimate of the time left is right.
    tasks = [(size, sample) for sample in range(n_samples) for size in sizes]
    remaining = [task for task in tasks if task not in done]
    for outcome in run_tasks(trial, remaining, n_jobs, "Simulating"):
        done[outcome.n_subjects, outcome.sample] = outcome
        if file:
            file.add(outcome)

    study = Study(trial, [done[task] for task in sorted(tasks)], alpha)
    if (worst := int(study.table["failed"].max())) > _TOLERATED_FAILURES * n_samples:
        warn(
            f"Up to {worst} of a model's {n_samples} fits failed. The results describe only the "
            "others, and may mislead: see the study's failures, then use more subjects or a "
            "simpler model.",
            ConvergenceWarning,
        )
    return study
