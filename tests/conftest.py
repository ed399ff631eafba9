"""Data sets shared by the tests. They last the whole run, so copy one before changing it."""

from pathlib import Path

import matplotlib
import pandas as pd
import pytest

from mixedcog.datasets import ageing_cohort

matplotlib.use("Agg")

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def reference_data():
    """A reader of the published data sets, whose licences keep them out of the repository."""

    def read(name):
        path = REFERENCE_DIRECTORY / f"{name}.csv"
        if not path.exists():
            pytest.skip(f"{path} is absent")
        return pd.read_csv(path)

    return read


@pytest.fixture(scope="session")
def paquid(reference_data):
    data = reference_data("paquid")
    return data.assign(t=(data["age"] - 65) / 10)


@pytest.fixture(scope="session")
def cohort():
    return ageing_cohort()
