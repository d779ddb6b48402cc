"""Floors on a quick sample of the real sets, without a model and with a tenth of the distractors."""

import pytest

from packshot.client import Client
from packshot.client.evaluation import evaluate, read_queries


@pytest.fixture
def measure(shared_data, tmp_path):
    def run(name, half=""):
        with Client.open(tmp_path, model="none") as shop:
            distractors = sorted((shared_data / "distractors" / "catalog").iterdir())[::10]
            shop.ingest([shared_data / name / f"catalog{half}.csv", *distractors])
            queries, _ = read_queries(shared_data / name / f"queries{half}.csv")
            return evaluate(shop, queries[::3]).summary

    return run


def test_covers(measure):
    summary = measure("covers")
    assert summary.top1 >= 0.98
    assert summary.right_matches >= 0.94


def test_covers_that_are_not_in_the_catalog(measure):
    summary = measure("covers", "-half")
    assert summary.absent > 50
    assert summary.false_accepts <= 0.035


def test_packages(measure):
    summary = measure("packages")
    assert summary.top1 >= 0.83
    assert summary.wrong_matches <= 0.03
