"""The latent process paper's analysis of PAQUID: its tables and figures, link by link."""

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


def fit_links(visits: pd.DataFrame, test: str) -> dict[str, mc.MixedResults]:
    """One test under each link, on the paper's latent scale."""
    options = {"score_range": (0, MAXIMA[test]), "latent_scale": "intercept"}
    return {
        link: mc.latent_process(f"{test} ~ t*CEP + (t|ID)", visits, link=link, **options).fit()
        for link in LINKS
    }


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


def draw_figures(visits: pd.DataFrame, fits: Fits, output: Output) -> None:
    """The scores, the links, and the MMSE's trajectories and residuals."""
    ranges = {test: (0, MAXIMA[test]) for test in TESTS}
    output.figure("scores", mc.plot_scores(visits, TESTS, score_range=ranges))

    figure, grid = panels(1, len(TESTS))
    for test, axes in zip(TESTS, grid, strict=True):
        mc.plot_links(fits[test], ax=axes)
    output.figure("links", figure)

    (curves, first), (residuals, second) = panels(1, 3, sharey=True), panels(1, 3)
    for link, above, below in zip(["linear", "beta", "threshold"], first, second, strict=True):
        fit = fits["MMSE"][link]
        fit.plot_trajectories("t", by="CEP", t=(0, 3), ax=above)
        above.set_xticks(range(4), range(65, 96, 10))
        above.set(xlabel="Age", ylim=(14, 32))
        fit.plot_residuals(panel="qq", ax=below)
        for axes in (above, below):
            axes.set_title(f"{link} link", loc="left", fontsize="medium")
    output.figure("trajectories", curves)
    output.figure("residuals", residuals)


def report(visits: pd.DataFrame, output: Output) -> None:
    """Fit each test with each link, and write the tables and the figures."""
    fits = {test: fit_links(visits, test) for test in TESTS}
    output.table(
        "aic",
        "Discrete AIC on PAQUID (number of parameters)",
        aic_table(fits),
        'Lower is better. Continuous links are cut by the paper\'s rule, `cuts="latent"`.',
    )
    output.table(
        "estimates",
        "Estimates on PAQUID (standard errors), in SDs of the random intercept",
        estimates_table(fits),
        "t is in decades from age 65. CEP is 1 for a primary school diploma.",
    )
    output.table(
        "years", "Years of MMSE that education is worth (95% interval)", years_table(fits["MMSE"])
    )
    draw_figures(visits, fits, output)
