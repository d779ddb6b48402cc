"""Numbers as shops and their spreadsheets write them: 2.50, €2,50, 1.299,00 EUR, 1 299,00."""

import re

_SIGN = "[$€£¥₹₩]"
# A currency's code needs a space or decimals before it, so that a size such as 2XXL is no number.
_AMOUNT = re.compile(
    rf"{_SIGN}?\s?([-+]?[0-9.,](?:[0-9.,\s'\u2019]{{0,38}}[0-9])?)"
    rf"(?:\s?{_SIGN}|(?:\s|(?<=[.,]\d\d))[A-Z]{{3}})?"
)
_THREE_DIGITS_AFTER = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_NOTATIONS = [  # each with the marks that group its thousands
    (re.compile(rf"[-+]?([0-9]+|[1-9][0-9]{{0,2}}({grouping}[0-9]{{3}})+)?({decimal}[0-9]+)?"), grouping)
    for grouping, decimal in [(",", r"\."), (r"\.", ","), (r"[\s'\u2019]", "[.,]")]
]


class AmbiguousNumberError(ValueError):
    """Its only mark may stand before decimals, or group thousands."""


def number_in(text: str, points_may_group: bool = False) -> int | float | None:
    """None if it is no number. 1,299 is ambiguous, and so is 1.299 as money or if `points_may_group`."""
    found = _AMOUNT.fullmatch(text.strip())
    if not found:
        return None
    digits, is_money = found[1], found[1] != found[0]
    if (mark := _THREE_DIGITS_AFTER.fullmatch(digits)) and (mark[1] == "," or is_money or points_may_group):
        raise AmbiguousNumberError(text)
    for notation, grouping in _NOTATIONS:
        if notation.fullmatch(digits):
            plain = re.sub(grouping, "", digits).replace(",", ".")
            return float(plain) if "." in plain else int(plain)
    return None
