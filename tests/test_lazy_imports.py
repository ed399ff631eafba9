"""Names that the user imported lazily are what they will become."""

import mixedcog as mc
from mixedcog.simulation.fingerprint import fingerprint


def test_a_formula_finds_a_function_in_a_lazy_module():
    names = {"mc": mc, "data": mc.datasets.ageing_cohort(40)}
    call = "mc.latent_process('mmse ~ sp.expit(age - 75) + (1|id)', data, link='linear').fit().llf"
    exec(f"lazy import scipy.special as sp\nlazily = {call}", names)
    exec(f"import scipy.special as sp\nat_once = {call}", names)
    assert names["lazily"] == names["at_once"]


def test_an_analysis_is_the_same_before_and_after_its_first_call():
    names = {"__name__": "__main__"}
    exec("lazy from statistics import mean\ndef analysis(x): return mean(x)", names)
    before = fingerprint([names["analysis"]])
    names["analysis"]([1, 2])
    assert fingerprint([names["analysis"]]) == before
