import csv
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from packshot.client import Candidate, Client, SearchResult
from packshot.client.evaluate_command import evaluate
from packshot.client.evaluation import Outcome, Query
from packshot.client.report import OperatingPoint, precision_recall, suggested
from packshot.client.synthetic import packshot, photo_of

MARKUP = '<script>alert("x")</script>'


def outcome(truth, answer, confidence):
    candidates = [Candidate(answer, "0" * 16, 0, confidence, None, None, {})]
    return Outcome(Query("", "", {truth: []} if truth else {}), SearchResult("match", candidates), 1)


def test_the_curve_counts_wrong_and_absent_products_against_precision():
    outcomes = [outcome("a", "a", 0.9), outcome("b", "b", 0.8), outcome("", "a", 0.5), outcome("c", "c", 0.5)]
    curve = precision_recall([*outcomes, outcome("d", "a", 0.1)])
    assert curve == [
        OperatingPoint(0.9, 1, 0.25),
        OperatingPoint(0.8, 1, 0.5),
        OperatingPoint(0.5, 0.75, 0.75),
        OperatingPoint(0.1, 0.6, 0.75),
    ]
    assert suggested(curve).threshold == 0.8
    assert suggested(precision_recall([outcome("a", "b", 0.9)])) is None


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def run(tmp_path):
    with Client.open(tmp_path / "catalog", model="none") as shop:
        shop.add("tea", packshot(0))
        shop.add(MARKUP, packshot(1))
    for seed in (0, 1):
        (tmp_path / f"{seed}.jpg").write_bytes(photo_of(packshot(seed), seed).jpeg())
    with (tmp_path / "queries.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "product_id"), ("0.jpg", "tea"), ("1.jpg", "tea")])
    arguments = [str(tmp_path / "queries.csv"), "--data", str(tmp_path / "catalog"), "--report"]
    return lambda name: CliRunner().invoke(evaluate, [*arguments, str(tmp_path / name)])


def test_the_page_shows_each_failure_with_both_packshots_and_keeps_ids_as_text(run, tmp_path):
    assert run("report.html").exit_code == run("report.html").exit_code == 0
    page = Page((tmp_path / "report.html").read_text())
    assert "top-150.0%" in page.text
    assert f"1.jpgExpected teaReturned match: {MARKUP}" in page.text
    assert (page.tags.count("img"), page.tags.count("polyline"), page.tags.count("script")) == (3, 1, 0)


def test_a_file_that_is_no_report_is_not_replaced(run, tmp_path):
    before = (tmp_path / "queries.csv").read_bytes()
    assert "not a Packshot report" in str(run("queries.csv").exception)
    assert (tmp_path / "queries.csv").read_bytes() == before
