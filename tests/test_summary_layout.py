"""The summary goes into a report as it is."""

import numpy as np
import pytest

import mixedcog as mc
from mixedcog.cells import decimals_for, format_column

LONG = "years_of_full_time_education_before_the_age_of_thirty"


@pytest.fixture(scope="module")
def fit(cohort):
    return mc.latent_process(
        f"mmse ~ age*{LONG} + (age|id)", cohort.assign(**{LONG: cohort.educ})
    ).fit()


def test_a_long_link_is_listed_on_request(fit):
    cut = fit.thresholds.index[10]
    for form in ("as_text", "as_html"):
        short, full = (getattr(fit.summary(full=full), form)() for full in (False, True))
        assert cut in full and cut not in short and "full=True" in short
    assert "full=True" in fit.summary().as_latex()


def test_long_names_leave_tables_whole(fit):
    text = str(fit.summary())
    headers = [line for line in text.splitlines() if "Estimate" in line or "95%" in line]
    assert len(headers) == len(fit.summary().tables) == 3
    assert f"age:{LONG}" in text.split()


def test_columns_have_even_decimals(fit):
    for table in fit.summary(full=True).tables:
        cells = table[["Estimate", "SE", "95% lower", "95% upper"]].to_numpy().ravel()
        assert len({len(cell.partition(".")[2]) for cell in cells if cell}) == 1


def test_no_number_is_rounded_away():
    values = [1234.5, 0.00042, -3e-9, 2e12, 0.0, np.nan]
    cells = format_column(values, decimals_for(values))
    assert cells == ["1234.50000", "0.00042", "-3.00e-09", "2.00e+12", "0.00000", ""]
