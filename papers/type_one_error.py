"""The latent process paper's simulation, and our rates beside its own."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from reporting import Output, panels
from scenarios import COHORTS, COVARIATES, LINKS, MAXIMA, PUBLISHED, population, under_null
from scipy import stats

from mixedcog.plotting.style import GREY, series_colour
from mixedcog.simulation import Population, run_study

N_SUBJECTS = 500
# Each run has its own seed: its position here, plus the first seed.
RUNS = list(itertools.product(COHORTS, MAXIMA, COVARIATES, ["x", "t:x"]))


def sound_range(n_samples: int) -> tuple[float, float]:
    """The paper's limits for a sound test's rate, in percent: 3.09 to 6.91 for 500 samples."""
    reach = 196 * np.sqrt(0.05 * 0.95 / n_samples)
    return max(5 - reach, 0.0), 5 + reach


def values_table(populations: dict[tuple[str, str], Population]) -> pd.DataFrame:
    """What the data are drawn from."""
    rows = {}
    for (cohort, test), truth in populations.items():
        params, slope_sd = truth.params, np.sqrt(truth.params["var(t)"])
        at_ceiling = truth.sample(20_000, rng=0)[test] == MAXIMA[test]
        rows[cohort, test] = {
            "X1": f"{params['x']:.3f}",
            "X1:t": f"{params['t:x']:.4f}",
            "t": f"{params['t']:.3f}",
            "SD of slope": f"{slope_sd:.3f}",
            "Correlation": f"{params['cov(Intercept, t)'] / slope_sd:z.2f}",
            "SD of error": f"{params['sd(error)']:.2f}",
            "At ceiling": f"{at_ceiling.mean():.0%}",
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["Cohort", "Test"])


@dataclass(frozen=True)
class Runner:
    """Runs the study of one scenario and one null hypothesis."""

    populations: dict[tuple[str, str], Population]
    n_jobs: int
    checkpoints: Path | None

    def rates(self, number: int, links: list[str], n_samples: int, seed: int) -> pd.DataFrame:
        """A row for each link, with an equal share of the run's CPU seconds."""
        cohort, test, covariate, term = RUNS[number]
        study = run_study(
            under_null(self.populations[cohort, test], covariate, term),
            {link: {"link": link, "latent_scale": "residual"} for link in links},
            terms=term,
            n_subjects=N_SUBJECTS,
            n_samples=n_samples,
            rng=seed,
            n_jobs=self.n_jobs,
            checkpoint=self.checkpoints and self.checkpoints / f"run{number}_seed{seed}.jsonl",
        )
        effect, table = covariate + ":t" * (term != "x"), study.table.reset_index()
        found = ", ".join(f"{row.model} {row.rejection:.1%}" for row in table.itertuples())
        print(f"{number + 1:2}/{len(RUNS)} {cohort}, {test}, {effect}: {found}", flush=True)
        return table.rename(columns={"model": "link"}).assign(
            number=number,
            cohort=cohort,
            test=test,
            effect=effect,
            ours=100 * table["rejection"],
            paper=[PUBLISHED[cohort, effect].get((test, link), np.nan) for link in links],
            cpu_seconds=study.cpu_seconds / len(links),
        )


def second_look(
    runner: Runner, outliers: pd.DataFrame, n_samples: int, first_seed: int
) -> tuple[pd.DataFrame, str]:
    """Rates again, from new samples: an outlier by chance will not recur, and a real one will."""
    rows, cpu_seconds = {}, 0.0
    for first in outliers.itertuples():
        seed = first_seed + len(RUNS) + first.number
        again = runner.rates(first.number, [first.link], n_samples, seed).iloc[0]
        cpu_seconds += again["cpu_seconds"]
        rows[first.cohort, first.test, first.effect] = {
            "Study": f"{first.ours:.1f}",
            "New samples": f"{again['ours']:.1f} ({100 * again['rejection_mcse']:.1f})",
            "Bias / SD": f"{again['bias'] / again['sd_estimate']:z.2f}",
            "SE / SD": f"{again['mean_se'] / again['sd_estimate']:.2f}",
        }
    print()
    note = (
        f"{n_samples:,} new samples each, which took {cpu_seconds:,.0f} CPU seconds. The Monte "
        "Carlo error is in brackets. SD is that of the estimates, and SE their mean standard error."
    )
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.rename_axis(["Cohort", "Test", "Effect"]), note


def rates_table(rates: pd.DataFrame, n_samples: int) -> pd.DataFrame:
    """One cohort's rates, each with the paper's in brackets."""
    sound = rates["ours"].between(*sound_range(n_samples))
    cells = [
        (f"{ours:.1f}" if is_sound else f"**{ours:.1f}**")
        + ("" if np.isnan(paper) else f" ({paper:.1f})")
        for ours, paper, is_sound in zip(rates["ours"], rates["paper"], sound, strict=True)
    ]
    table = rates.assign(cell=cells).pivot_table(
        "cell", ["test", "link"], "effect", aggfunc="first", sort=False
    )
    return table.rename_axis(["Test", "Link"])


def links_table(rates: pd.DataFrame, n_samples: int) -> tuple[pd.DataFrame, str]:
    """Whether each link's rates, taken together, are those of a sound test."""
    low, high = sound_range(n_samples)
    counts = np.arange(n_samples + 1)
    beyond = (100 * counts / n_samples < low) | (100 * counts / n_samples > high)
    chance = stats.binom.pmf(counts[beyond], n_samples, 0.05).sum()
    rows = {}
    for link, runs in rates.groupby("link", sort=False):
        pooled = np.average(runs["ours"], weights=runs["fits"])
        distance = ((runs["ours"] - 5) ** 2 * runs["fits"] / (5 * 95)).sum()
        pvalue = stats.chi2.sf(distance, len(runs))
        rows[link] = {
            "Rates": len(runs),
            "Lowest": f"{runs['ours'].min():.1f}",
            "Mean": f"{pooled:.2f}",
            "Highest": f"{runs['ours'].max():.1f}",
            "Outside": (~runs["ours"].between(low, high)).sum(),
            "By chance": f"{chance * len(runs):.1f}",
            "p": "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}",
            "Failed fits": f"{runs['failed'].sum()} of {len(runs) * n_samples:,}",
        }
    note = (
        f"Outside counts the rates beyond {low:.2f}% to {high:.2f}%, and By chance is how many a "
        "sound test would have there on average. p is from a chi-square test that all of a "
        "link's true rates are 5%."
    )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Link"), note


def rates_figure(rates: pd.DataFrame, n_samples: int) -> Figure:
    """Our rates against the paper's, and each link's in every run."""
    figure, (against, alone) = panels(1, 2)
    low, high = sound_range(n_samples)
    for k, (link, runs) in enumerate(rates.groupby("link", sort=False)):
        look = {"color": series_colour(k), "marker": "osD^"[k], "s": 18, "clip_on": False}
        against.scatter(runs["paper"], runs["ours"], label=link, **look)
        alone.scatter(k + np.linspace(-0.3, 0.3, len(runs)), runs["ours"], **look)
    against.axline((5, 5), (50, 50), color=GREY, lw=0.8, zorder=0)
    against.legend(title="Link", loc="lower right", frameon=False, fontsize="small")
    against.set_xlabel("The paper's type I error (%)")
    alone.set_xticks(range(rates["link"].nunique()), rates["link"].unique())
    alone.set_xlabel("Link, with a point for each run")
    # A square-root scale shows 5% and 100% alike, and has room for 0.
    root = {"value": "function", "functions": (lambda x: np.sqrt(np.abs(x)), np.square)}
    ticks = [0, 5, 10, 25, 50, 100]
    against.set_xscale(**root)
    against.set(xlim=(0, 100), xticks=ticks)
    for axes in (against, alone):
        axes.set_yscale(**root)
        axes.axhspan(low, high, color=GREY, alpha=0.15, lw=0)
        axes.set(ylim=(0, 100), yticks=ticks, ylabel="Our type I error (%)")
    return figure


def report(
    visits: dict[str, pd.DataFrame],
    output: Output,
    n_samples: int,
    first_seed: int,
    n_jobs: int,
    checkpoints: Path | None,
) -> None:
    """Run the 32 studies, and write their tables and figure."""
    start, resumed = time.perf_counter(), checkpoints and any(checkpoints.glob("*.jsonl"))
    populations = {
        (cohort, test): population(visits[cohort], cohort, test)
        for cohort, test in itertools.product(COHORTS, MAXIMA)
    }
    output.table(
        "values",
        "Generating values, in SDs of the random intercept",
        values_table(populations),
        "X1 and X1:t are the paper's. The rest, and the cuts, are estimated from PAQUID. t is in "
        "decades from age 65 (ageing) or in years from the diagnosis (pre-diagnosis).",
    )
    runner = Runner(populations, n_jobs, checkpoints)
    rates = pd.concat(
        runner.rates(number, LINKS[test], n_samples, first_seed + number)
        for number, (_, test, *_) in enumerate(RUNS)
    ).reset_index(drop=True)
    print()
    cpu_seconds = rates["cpu_seconds"].sum()
    wall = f"{(time.perf_counter() - start) / 60:.1f} minutes of wall time with n_jobs={n_jobs}"
    low, high = sound_range(n_samples)
    for cohort, runs in rates.groupby("cohort", sort=False):
        output.table(
            f"rates_{cohort.replace('-', '')}",
            f"Type I error in percent, {cohort} cohort: ours (the paper's)",
            rates_table(runs, n_samples),
            f"{n_samples} samples of {N_SUBJECTS} subjects. Bold is outside {low:.2f}% to "
            f"{high:.2f}%.",
        )
    table, note = links_table(rates, n_samples)
    cost = (
        f"The {len(rates) * n_samples:,} fits and their data took {cpu_seconds:,.0f} CPU seconds "
        "in the workers"
    )
    cost += "." if resumed else f", and {wall}."
    output.table("rates_by_link", "Type I error in percent, over all runs", table, note, cost)
    output.figure("rates", rates_figure(rates, n_samples))
    outliers = rates[(rates["link"] == "threshold") & ~rates["ours"].between(low, high)]
    if len(outliers):
        title = "The threshold link's outlying rates, in percent"
        output.table("outliers", title, *second_look(runner, outliers, 2 * n_samples, first_seed))
