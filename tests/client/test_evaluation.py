import pytest

from packshot.client import Candidate, SearchResult
from packshot.client.evaluation import Outcome, Query, Summary, box_iou, read_queries, summarise


def outcome(truth, status, ranking, ms, box=None):
    candidates = [Candidate(product, "image", 1, 1, box, None, {}) for product in ranking]
    return Outcome(Query("", "", truth), SearchResult(status, candidates), ms)


def test_summary():
    square = (0, 0, 10, 10)
    outcomes = [
        outcome({"a": [(50, 50, 60, 60), (0, 0, 10, 8)], "b": [square]}, "match", "ab", 1, square),
        outcome({"a": [square]}, "ambiguous", "ab", 2),  # right, but not a match, and not located
        outcome({"a": []}, "no_match", "a", 3),
        outcome({"a": [square]}, "match", "bcdea", 4, square),
        outcome({"a": []}, "no_match", "bcdefa", 5),
        outcome({}, "match", "a", 6),
        outcome({}, "ambiguous", "ab", 7),
        outcome({}, "no_match", "a", 8),
        outcome({}, "no_match", "", 90),
    ]
    assert summarise(outcomes) == Summary(
        present=5,
        top1=3 / 5,
        top5=4 / 5,
        right_matches=1 / 5,
        wrong_matches=1 / 5,
        ambiguous=1 / 5,
        absent=4,
        false_accepts=2 / 4,
        boxes=2,
        median_box_iou=0.4,
        median_ms=5,
        p95_ms=90,
    )


def test_a_figure_without_photos_is_none_not_zero():
    summary = summarise([outcome({}, "no_match", "", 1)])
    assert (summary.top1, summary.median_box_iou, summary.false_accepts) == (None, None, 0)


@pytest.mark.parametrize(
    ("other", "overlap"), [((0, 0, 4, 4), 1), ((2, 0, 6, 4), 1 / 3), ((5, 5, 9, 9), 0), ((1, 1, 1, 1), 0)]
)
def test_box_iou(other, overlap):
    assert box_iou((0, 0, 4, 4), other) == pytest.approx(overlap)


def test_rows_of_one_photo_make_one_query(files):
    rows = ["a.jpg,tea,0,0,5,5", "b.jpg,", "a.jpg,tea,5,5,9,9", "a.jpg,oats", "c.jpg,tea", "c.jpg,oats,1"]
    text = "\n".join(["image,product_id,x1,y1,x2,y2", *rows])
    root = files({"a.jpg": None, "b.jpg": None, "c.jpg": None, "queries.csv": text.encode()})
    queries, [failure] = read_queries(root / "queries.csv")
    assert [(query.image, query.products) for query in queries] == [
        (str(root / "a.jpg"), {"tea": [(0, 0, 5, 5), (5, 5, 9, 9)], "oats": []}),
        (str(root / "b.jpg"), {}),
    ]
    assert failure.origin.endswith("line 7")
