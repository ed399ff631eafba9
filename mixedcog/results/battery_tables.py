"""The tables that several tests add to a summary, which must stay short with many items."""

from collections.abc import Iterator

import pandas as pd

from mixedcog.cells import estimates_table
from mixedcog.params.battery import TEST_EFFECTS, TEST_ERRORS, TEST_LINKS
from mixedcog.report import Table, format_number
from mixedcog.results.battery import specific_effects, tests
from mixedcog.results.fit import Fit
from mixedcog.spec.battery import BatteryStructure

#: The titles of the parameters that these tables stand for, the links' last.
TITLES = (TEST_EFFECTS, TEST_ERRORS, TEST_LINKS)


def battery_tables(fit: Fit, alpha: float) -> Iterator[Table]:
    """A row for each test, and for each effect that differs by test; nothing for one score."""
    structure = fit.structure
    if not isinstance(structure, BatteryStructure):
        return
    table = tests(fit)
    cells = {
        "Link": table["link"],
        "Rows": table["rows"].map("{:,}".format),
        "Error SD": table["error_sd"].map(format_number),
        "Discrimination": table["discrimination"].map(format_number),
        "SE": table["discrimination_se"].map(format_number),
        "Explained": table["explained"].map("{:.0%}".format),
    }
    if table["link"].nunique() == 1:
        del cells["Link"]
    notes = [
        "Explained is the share of a test's latent variance that the common level accounts for.",
        "plot_link() draws the links, and summary(full=True) lists their parameters.",
    ]
    yield Table("Tests", pd.DataFrame(cells).rename_axis(None), notes)
    if not structure.deviations.size:
        return
    by_term = specific_effects(fit, alpha).groupby("term", sort=False)
    effects = pd.concat([own for _, own in by_term]).rename(columns={"pvalue": "p"})
    shown = estimates_table(effects.reset_index(drop=True), alpha)
    shown.index = pd.Index([f"{test}:{term}" for test, term in effects.index])
    yield Table(TEST_EFFECTS, shown, ["Departures from the common effect; a term's sum to 0."])
