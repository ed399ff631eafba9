"""Files of every format still open, and give what they gave when they were written."""

import json

import pytest
from make_samples import answers, folder

import mixedcog as mc
from mixedcog.storage.archive import VERSION

EXPECTED = {
    (version, name): values
    for version in range(1, VERSION + 1)
    for name, values in json.loads((folder(version) / "expected.json").read_text()).items()
}


@pytest.mark.parametrize(("version", "name"), EXPECTED)
def test_a_saved_file_opens(version, name):
    results = mc.load(folder(version) / f"{name}.zip")
    found = answers(results)
    assert found.keys() == EXPECTED[version, name].keys()
    for quantity, values in EXPECTED[version, name].items():
        # Subjects' posteriors are only as exact as the quadrature, which a release may retune.
        slack = 1e-3 if quantity in ("random_effects", "resid") else 1e-9
        assert found[quantity] == pytest.approx(values, rel=1e-5, abs=slack, nan_ok=True), quantity
    assert results.model.formula in str(results.summary())
