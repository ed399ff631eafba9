"""The bundled cohort under PAQUID's column names, and its clean fits."""

from functools import cache

import numpy as np
import pytest

from mixedcog.datasets import ageing_cohort


@pytest.fixture(scope="session")
def d():
    """Eighty subjects, with scores and covariates missing here and there."""
    names = {"id": "ID", "mmse": "MMSE", "educ": "CEP", "ist": "IST", "bvrt": "BVRT"}
    data = ageing_cohort(80, seed=3).rename(columns=names)
    return data.assign(
        t=(data.age - 65) / 10,
        MMSE=data.MMSE.mask(data.index % 40 == 7),
        IST=data.IST.mask(data.index % 15 == 2),
        BVRT=data.BVRT.mask(data.index % 10 == 1),
        HIER=np.minimum(5 - data.calc, 3),
        CESD=5 - data.calc,
        male=(data.sex == "male").astype(int),
        age_init=data.groupby("ID").age.transform("first"),
    )


@pytest.fixture(scope="session")
def clean(d):
    """A model's fit to ``d``, made once."""
    return cache(lambda model: model.fit(d))
