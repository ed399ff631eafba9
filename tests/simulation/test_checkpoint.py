"""Resuming a study."""

import pandas as pd
import pytest

import mixedcog as mc
from mixedcog.simulation import Population, WaveCohort, run_study

FORMULA = "y ~ t + x + (1|id)"
PARAMS = {"t": -0.1, "x": 0.5, "var(Intercept)": 1}


def make_population(cohort=None, **changes):
    return Population.from_params(FORMULA, PARAMS | changes, cohort or WaveCohort(), cuts=[-1, 0])


class Linear:
    """An analysis that counts its calls, and can be interrupted at one of them."""

    def __init__(self, interrupt_at=None, formula=FORMULA):
        self.calls, self.interrupt_at, self.formula = 0, interrupt_at, formula

    def __call__(self, data):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        return mc.latent_process(self.formula, data, link="linear")


def run(path, analysis=None, **changes):
    options = {"population": make_population(), "models": {"linear": analysis or Linear()}}
    return run_study(**options | {"n_subjects": 40, "n_samples": 6, "checkpoint": path} | changes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "study.jsonl"


def test_an_interrupted_study_resumes_where_it_stopped(path):
    # The first call checks the model, so four samples end before the sixth.
    with pytest.raises(KeyboardInterrupt):
        run(path, Linear(interrupt_at=6))
    analysis = Linear()
    resumed = run(path, analysis)
    # The check of the model, one saved sample done again as a test, and the two that were left.
    assert analysis.calls == 4
    pd.testing.assert_frame_equal(resumed.estimates, run(None).estimates, check_exact=True)


def test_a_half_written_line_is_done_again(path):
    whole = run(path).estimates
    path.write_bytes(path.read_bytes()[:-20])
    for _ in range(2):
        pd.testing.assert_frame_equal(run(path).estimates, whole, check_exact=True)
    assert len(path.read_text().splitlines()) == 1 + 6


@pytest.mark.parametrize("changes", [{"n_samples": 3}, {"n_samples": 7, "n_subjects": [30, 40]}])
def test_a_study_can_shrink_or_grow(path, changes):
    run(path)
    pd.testing.assert_frame_equal(run(path, **changes).table, run(None, **changes).table)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: {"rng": 1}, "seed"),
        (lambda: {"population": make_population(x=0.4)}, "true parameters"),
        (lambda: {"population": make_population(WaveCohort(attrition=0.01))}, "cohort"),
        (lambda: {"models": {"linear": {"link": "beta"}}}, "models"),
        (lambda: {"terms": "x"}, "terms"),
        (lambda: {"analysis": Linear(formula="y ~ t + x")}, "estimates"),
    ],
)
def test_a_different_study_is_refused(path, change, cause):
    run(path, n_samples=2)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=f"different study: it differs in its {cause}"):
        run(path, **change())
    assert path.read_bytes() == saved


@pytest.mark.parametrize("content", [b"id,mmse\n1,29\n", b"no line end", b"[1]\n", b"\xff\xfe\n"])
def test_another_file_is_left_alone(tmp_path, content):
    path = tmp_path / "precious"
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a checkpoint"):
        run(path)
    assert path.read_bytes() == content


def test_an_unseeded_study_cannot_have_a_checkpoint(path):
    with pytest.raises(ValueError, match="rng=None"):
        run(path, rng=None)


SCRIPT = """
CUTOFF = 1e6
settings = {"cutoff": 1e6}

def clean(data):
    return data[data["y"] < CUTOFF]

def analyse(data, link="linear"):
    data = clean(data)
    return mc.latent_process(FORMULA, data[data["y"] < settings["cutoff"]], link=link)
"""


def analysis_in(script):
    exec(script, namespace := {"mc": mc, "FORMULA": FORMULA, "__name__": "__main__"})
    return namespace["analyse"]


@pytest.mark.parametrize(
    "edit",
    [("CUTOFF = 1e6", "CUTOFF = 1e5"), ("< CUTOFF", "<= CUTOFF"), ('"linear"', '"identity"')],
)
def test_an_edit_is_refused_even_where_the_saved_samples_do_not_show_it(path, edit):
    run(path, analysis_in(SCRIPT), n_samples=2)
    run(path, analysis_in("# A comment moves every line.\n" + SCRIPT), n_samples=3)
    with pytest.raises(ValueError, match="differs in its analysis functions"):
        run(path, analysis_in(SCRIPT.replace(*edit)))


def test_a_changed_setting_is_tried_on_every_saved_sample(path):
    seen, skipped = [], []

    def analyse(data):
        seen.append(data["y"].sum())
        return mc.latent_process(FORMULA, data[int(seen[-1] in skipped) :], link="linear")

    run(path, analyse)
    run(path, analyse)
    skipped.append(seen[-1])
    with pytest.raises(ValueError, match="differs in its estimates"):
        run(path, analyse)
