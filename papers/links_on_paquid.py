"""The latent process paper's analysis of PAQUID: its tables and figures, link by link."""

from dataclasses import dataclass

import pandas as pd
from reporting import Output, panels
from scenarios import MAXIMA

import mixedcog as mc
from mixedcog.report import format_pvalue

TESTS = ("MMSE", "BVRT", "IST")
LINKS = ("linear", "sqrt", "beta", "threshold")
AGES = [65, 70, 75]
# The years of MMSE that education was worth in the paper.
PUBLISHED_YEARS = {"latent process": (14.7, 13.9, 12.9), "linear": (8.1, 10.9, 13.1)}

Fits = dict[str, dict[str, mc.MixedResults]]


@dataclass(frozen=True)
class Cohort:
    """How a cohort's files are named, and how its time ``t`` is shown."""

    suffix: str
    unit: str
    axis: str
    ticks: dict[int, int]


COHORTS = {
    "ageing": Cohort("ageing", "decades from age 65", "Age", {t: 65 + 10 * t for t in range(4)}),
    "pre-diagnosis": Cohort(
        "prediagnosis",
        "years from the diagnosis",
        "Years before the diagnosis",
        {t: -t for t in range(-12, 1, 3)},
    ),
}


def fit_links(visits: pd.DataFrame, test: str) -> dict[str, mc.MixedResults]:
    """One test under each link, on the paper's latent scale."""
    options = {"score_range": (0, MAXIMA[test]), "latent_scale": "intercept"}
    formula = f"{test} ~ t*CEP + (t|ID)"
    # What a fit would warn of is printed under the table of estimates.
    return {x: mc.latent_process(formula, visits, link=x, **options).fit_quietly() for x in LINKS}


def aic_table(fits: Fits) -> pd.DataFrame:
    """The discrete AIC by the paper's rule, with the number of parameters."""
    columns = {}
    for test, by_link in fits.items():
        table = mc.compare(by_link, cuts="latent")
        columns[test] = [f"{row.aic:.1f} ({row.n_params})" for row in table.itertuples()]
    return pd.DataFrame(columns, pd.Index(LINKS, name="Link"))


def estimates_table(fits: Fits) -> pd.DataFrame:
    """The fixed effects, with Wald p-values for those of education."""
    rows = {}
    for test, by_link in fits.items():
        for link, fit in by_link.items():
            row = rows[test, link] = {}
            for term, value in fit.fe_params.items():
                row[term] = f"{value:.3f} ({fit.bse[term]:.3f})"
                if term != "t":
                    row[f"p, {term}"] = format_pvalue(fit.pvalues[term])
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["Test", "Link"])


def years_table(by_link: dict[str, mc.MixedResults]) -> pd.DataFrame:
    """How many years later those with a diploma reach the mean score of those without."""
    rows = {}
    for link, fit in by_link.items():
        years = 10 * fit.years_equivalent("CEP", "t", [(age - 65) / 10 for age in AGES])
        rows[link] = [f"{x:.1f} ({low:.1f} to {high:.1f})" for x, low, high in years.to_numpy()]
    rows |= {f"the paper: {name}": list(map(str, x)) for name, x in PUBLISHED_YEARS.items()}
    columns = [f"At {age}" for age in AGES]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("Link")


def draw_figures(visits: pd.DataFrame, fits: Fits, cohort: Cohort, output: Output) -> None:
    """The scores, the links, and the MMSE's trajectories and residuals."""
    ranges = {test: (0, MAXIMA[test]) for test in TESTS}
    output.figure(f"scores_{cohort.suffix}", mc.plot_scores(visits, TESTS, score_range=ranges))

    figure, grid = panels(1, len(TESTS))
    for test, axes in zip(TESTS, grid, strict=True):
        mc.plot_links(fits[test], ax=axes)
    output.figure(f"links_{cohort.suffix}", figure)

    (curves, first), (residuals, second) = panels(1, 3, sharey=True), panels(1, 3)
    for link, above, below in zip(["linear", "beta", "threshold"], first, second, strict=True):
        fit = fits["MMSE"][link]
        fit.plot_trajectories("t", by="CEP", t=(min(cohort.ticks), max(cohort.ticks)), ax=above)
        above.set_xticks(list(cohort.ticks), list(cohort.ticks.values()))
        above.set(xlabel=cohort.axis, ylim=(14, 32))
        fit.plot_residuals(panel="qq", ax=below)
        for axes in (above, below):
            axes.set_title(f"{link} link", loc="left", fontsize="medium")
    output.figure(f"trajectories_{cohort.suffix}", curves)
    output.figure(f"residuals_{cohort.suffix}", residuals)


def fit_notes(fits: Fits) -> list[str]:
    """Each warning once, after the fits that gave it."""
    sources: dict[str, list[str]] = {}
    for test, by_link in fits.items():
        for link, fit in by_link.items():
            for finding in fit.findings:
                sources.setdefault(finding.message, []).append(f"{test} {link}")
    return [f"{', '.join(names)}: {message}" for message, names in sources.items()]


def report(visits: dict[str, pd.DataFrame], output: Output) -> None:
    """Fit each test with each link in both cohorts, and write the tables and the figures."""
    fits = {name: {test: fit_links(visits[name], test) for test in TESTS} for name in COHORTS}
    output.table(
        "aic",
        "Discrete AIC on PAQUID (number of parameters)",
        pd.concat({name: aic_table(fits[name]) for name in COHORTS}, names=["Cohort"]),
        'Lower is better. Continuous links are cut by the paper\'s rule, `cuts="latent"`.',
    )
    years = years_table(fits["ageing"]["MMSE"])
    output.table("years", "Years of MMSE that education is worth (95% interval)", years)
    for name, cohort in COHORTS.items():
        output.table(
            f"estimates_{cohort.suffix}",
            f"Estimates (standard errors) in SDs of the random intercept, {name} cohort",
            estimates_table(fits[name]),
            f"t is in {cohort.unit}. CEP is 1 for a primary school diploma.",
            *fit_notes(fits[name]),
        )
        draw_figures(visits[name], fits[name], cohort, output)
