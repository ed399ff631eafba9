"""Files of format version 1 still open, and give what they gave when they were written."""

import json

import pytest
from make_version_1 import FOLDER, answers

import mixedcog as mc

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_of_version_1_opens(name):
    results = mc.load(FOLDER / f"{name}.zip")
    found = answers(results)
    assert found.keys() == EXPECTED[name].keys()
    for quantity, values in EXPECTED[name].items():
        # Subjects' posteriors are only as exact as the quadrature, which a release may retune.
        slack = 1e-3 if quantity in ("random_effects", "resid") else 1e-9
        assert found[quantity] == pytest.approx(values, rel=1e-5, abs=slack, nan_ok=True), quantity
    assert results.model.formula in str(results.summary())
