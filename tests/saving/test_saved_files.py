"""The file itself: labels of every kind, failed saves and files that cannot be read."""

import datetime
import io
import json
import os
import pickle
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_index_equal, assert_series_equal

import mixedcog as mc

N = 12
DAYS = pd.date_range("2020-03-25", periods=N)
ODD = [None, pd.NA, pd.NaT, np.inf, b"\xff", (1, ("a", 2.5)), Decimal("1.10"), 10**30, True]
INDEXES = {
    "range": pd.RangeIndex(40, 4, -3, name="row"),
    "int8": pd.Index(np.arange(N, dtype=np.int8)),
    "uint64": pd.Index(np.arange(N, dtype=np.uint64) + 2**63),
    "float": pd.Index([np.nan, *np.arange(N - 1) / 3]),
    "text": pd.Index([f"é\u4e2d{k}" for k in range(N)], name=("a", 1)),
    "object": pd.Index([f"00{k}" for k in range(N)], dtype=object),
    "string": pd.Index([None, *"abcdefghijk"], dtype="string"),
    "nullable": pd.Index([None, *range(2**60, 2**60 + N - 1)], dtype="Int64"),
    "mixed": pd.Index([*ODD, np.int32(4), DAYS[0], datetime.timedelta(1)], dtype=object),
    "uuid": pd.Index([uuid.UUID(int=k) for k in range(N)]),
    "dates": pd.Index(DAYS.date),
    "times": DAYS.as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Paris").insert(0, pd.NaT)[:N],
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2020-01", periods=N, freq="M"),
    "intervals": pd.interval_range(0, N, closed="left"),
    "categories": pd.CategoricalIndex(list("abcdefghijkl"), list("zlkjihgfedcba"), ordered=True),
    "multi": pd.MultiIndex.from_product([pd.Categorical(list("abc")), DAYS[:4]], names=["s", None]),
}


def fit(ids=range(N), index=None, **options):
    rng = np.random.default_rng(0)
    y = np.tile(rng.normal(0, 2, N), 2) + rng.normal(size=2 * N)
    data = pd.DataFrame({"id": pd.Index(ids).take(np.arange(2 * N) % N), "y": y})
    data = data if index is None else data.set_axis(index)
    return mc.latent_process("y ~ 1 + (1|id)", data, **{"link": "linear"} | options).fit_quietly()


def reloaded(results):
    results.save(stream := io.BytesIO())
    stream.seek(0)
    return mc.load(stream)


@pytest.fixture
def path(tmp_path):
    fit().save(tmp_path / "fit.zip")
    return tmp_path / "fit.zip"


@pytest.mark.parametrize("name", INDEXES)
def test_any_index_survives(name):
    data = pd.DataFrame({"y": np.sin(np.arange(N))}, INDEXES[name])
    rows = reloaded(mc.mixed_gamlss("y ~ 1", data, family="normal").fit()).model.rows
    for index in rows.index, rows.ids:
        assert_index_equal(index, INDEXES[name], exact="equiv")


@pytest.mark.parametrize("name", [name for name in INDEXES if name not in ("mixed", "multi")])
def test_any_ids_survive(name):
    live = fit(INDEXES[name])
    assert_index_equal(reloaded(live).random_effects.index, live.random_effects.index)


def test_labels_that_cannot_be_saved_are_named():
    results = fit(index=[frozenset([k]) for k in range(2 * N)])
    with pytest.raises(ValueError, match=r"frozenset.*astype\(str\)"):
        results.save(io.BytesIO())
    results.save(io.BytesIO(), remove_data=True)


def test_code_is_refused_and_the_earlier_file_kept(path, cohort):
    def double(x):
        return 2 * x

    before = path.read_bytes()
    with pytest.raises(ValueError, match="Transform link cannot be saved"):
        fit(link=mc.links.Transform(np.sinh, np.cosh, np.arcsinh)).save(path)
    with pytest.raises(ValueError, match="double"):
        mc.mixed_gamlss("ist ~ double(age)", cohort, family="normal").fit().save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()], ids=repr)
def test_a_save_cut_short_leaves_the_earlier_file(path, monkeypatch, failure):
    def fail(*args, **kwargs):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(type(failure)):
        fit(ids=range(1, N + 1)).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    fit().save(link, remove_data=True)
    assert link.is_symlink()
    assert not mc.load(path).model.has_data
    assert path.stat().st_mode & 0o777 == 0o600


def test_bad_destinations_are_named(tmp_path):
    results = fit()
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        results.save(tmp_path / "absent" / "fit.zip")
    with pytest.raises(OSError, match="not a file"):
        results.save(tmp_path)
    with pytest.raises(TypeError, match='"wb"'):
        results.save(io.StringIO())
    with pytest.raises(FileNotFoundError):
        mc.load(tmp_path / "absent.zip")


def test_a_truncated_file_is_damaged(path):
    content = path.read_bytes()
    for size in range(0, len(content), 97):
        with pytest.raises(ValueError, match="damaged"):
            mc.load(io.BytesIO(content[:size]))


def test_a_flipped_byte_is_noticed_or_harmless(path):
    content, expected, causes = path.read_bytes(), mc.load(path), []
    for at in range(0, len(content), 53):
        altered = bytearray(content)
        altered[at] ^= 0x5A
        try:
            found = mc.load(io.BytesIO(altered))
        except ValueError as error:
            causes.append(str(error))
        else:
            assert_series_equal(found.bse, expected.bse, check_exact=True)
            assert (found.endog == expected.endog).all()
    assert len(causes) > 100
    assert all("damaged" in cause for cause in causes)


def test_other_files_are_refused(path):
    np.savez(arrays := io.BytesIO(), x=[1])
    for content in b"id,age\n1,70\n", arrays.getvalue():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"fit\.zip.*not a fit saved by mixedcog"):
            mc.load(path)
    path.write_bytes(pickle.dumps(fit()))
    with pytest.raises(ValueError, match=r"pickle\.load"):
        mc.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda doc: doc.update(version=3), "version 3, from a newer mixedcog.*Upgrade"),
        (lambda doc: doc.update(format="other"), "another kind"),
        (lambda doc: doc["content"]["fit"].pop("estimate"), "damaged"),
        (lambda doc: doc["content"]["fit"]["observation"]["fields"].update(sd=9), "not match"),
    ],
)
def test_a_document_that_does_not_suit_is_refused(path, edit, message):
    stream = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(stream, "w") as new:
        document = json.loads(old.read("fit.json"))
        edit(document)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "fit.json" else old.read(name))
    with pytest.raises(ValueError, match=message):
        mc.load(stream)
