import pytest

from packshot.proto.amounts import AmbiguousNumberError, number_in


@pytest.mark.parametrize(
    ("number", "spellings"),
    [
        (2.5, ["2.50", " 2,5 ", "€2,50", "2,50\u00a0€", "2.50EUR", "+2.5"]),
        (1299, ["1299", "1,299.00", "1.299,00 EUR", "1 299", "1\u202f299,00 €", "1'299.00", "₹1299"]),
        (1.299, ["1.299"]),
        (-0.5, ["-.5", "-0,500"]),
        (None, ["", "-", ".", "2XXL", "1.2.3", "12 34", "1,2,3", "2024-02-01", "call us", "nan"]),
    ],
)
def test_numbers_as_shops_write_them(number, spellings):
    assert [number_in(text) for text in spellings] == [number] * len(spellings)


@pytest.mark.parametrize(
    ("text", "points_may_group"), [("1,299", False), ("1.299 €", False), ("1.299", True)]
)
def test_a_mark_that_may_group_thousands_is_not_guessed(text, points_may_group):
    with pytest.raises(AmbiguousNumberError):
        number_in(text, points_may_group)
