import pytest

from parafuse.errors import InputError
from parafuse.io.timestamps import parse_seconds


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5", 1.5),
        ("1.5 s", 1.5),
        ("1:30.5", 90.5),
        ("01:00:01,250", 3601.25),
        ("0 days 00:00:01.500000", 1.5),
        ("0 days 00:00:01", 1),
        ("1 day, 0:00:02", 86_402),
        ("P0DT0H1M1.5S", 61.5),
        ("-0", 0),
        ("-2.2e-16", 0),
    ],
)
def test_times_are_converted_to_seconds(text, expected):
    assert repr(parse_seconds(text, "start")) == repr(float(expected))


@pytest.mark.parametrize("text", ["1:30", "-0.5", "-1 days +23:59:59", "NaT", "PT", "inf", ""])
def test_ambiguous_and_negative_times_are_rejected(text):
    with pytest.raises(InputError, match=r"start is .* not a time in seconds"):
        parse_seconds(text, "start")
