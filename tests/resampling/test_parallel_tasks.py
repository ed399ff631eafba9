"""Seeded tasks give the same results on every backend."""

import os

import joblib
import numpy as np
import pytest

from mixedcog.parallel import run_tasks, seeds


def states(children):
    return [child.generate_state(1)[0] for child in children]


def test_seeds_are_distinct_and_do_not_depend_on_their_number():
    assert len(set(states(seeds(0, 50) + seeds(1, 50) + seeds(None, 50)))) == 150
    assert states(seeds(0, 3)) == states(seeds(0, 50))[:3]


def test_a_generator_moves_on_and_a_sequence_does_not():
    rng, sequence = np.random.default_rng(0), np.random.SeedSequence(0)
    assert states(seeds(rng, 2)) != states(seeds(rng, 2))
    assert states(seeds(sequence, 2)) == states(seeds(sequence, 2))


def test_results_come_in_order():
    assert list(run_tasks(abs, range(0, -20, -1), None, "")) == list(range(20))
    assert list(run_tasks(abs, [], None, "")) == []
    with joblib.parallel_config(backend="threading", n_jobs=3):
        assert list(run_tasks(abs, range(0, -20, -1), None, "")) == list(range(20))


def test_a_dask_cluster_gives_the_serial_results():
    distributed = pytest.importorskip("distributed")

    def draw(seed):
        return np.random.default_rng(seed).random(), os.getpid()

    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        values, workers = zip(*run_tasks(draw, seeds(0, 12), None, ""), strict=True)
    assert os.getpid() not in workers
    assert list(values) == [draw(seed)[0] for seed in seeds(0, 12)]
