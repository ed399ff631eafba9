"""The tables that several tests add to a summary, which must stay short with many items."""

from collections.abc import Iterator

import pandas as pd

from mixedcog.params.battery import TEST_EFFECTS, TEST_ERRORS, TEST_LINKS
from mixedcog.report import Table, format_number, format_pvalue
from mixedcog.results.battery import specific_effects, tests
from mixedcog.results.fit import Fit
from mixedcog.spec.battery import BatteryStructure

#: The titles of the parameters that these tables stand for.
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
        "The links' parameters are in params; plot_link() draws them.",
    ]
    yield Table("Tests", pd.DataFrame(cells).rename_axis(None), notes)
    if not structure.deviations.size:
        return
    effects, level = specific_effects(fit, alpha), f"{100 * (1 - alpha):g}%"
    effects = pd.concat([own for _, own in effects.groupby("term", sort=False)])
    shown = effects.iloc[:, :4].map(format_number)
    shown.columns = pd.Index(["Estimate", "SE", f"{level} lower", f"{level} upper"])
    shown["p"] = effects["pvalue"].map(format_pvalue)
    shown.index = pd.Index([f"{test}:{term}" for test, term in effects.index])
    yield Table(TEST_EFFECTS, shown, ["Departures from the common effect; a term's sum to 0."])
