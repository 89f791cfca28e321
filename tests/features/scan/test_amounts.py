"""Amounts as people and spreadsheets write them."""

from decimal import Decimal

import pytest

from agent_tui._features.scan.amounts import Unreadable, amount_of, mark_of


@pytest.mark.parametrize(
    ("written", "value", "unit"),
    [
        ("$1,234.50", "1234.50", "USD"),
        ("1.234,50\xa0€", "1234.50", "EUR"),
        ("1\u202f234,5 zł", "1234.5", "ZŁ"),
        ("CHF 1\u2019234.50", "1234.50", "CHF"),
        ("₹1,23,456.00", "123456", "INR"),
        ("1,234,567", "1234567", ""),
        ("0,125", "0.125", ""),
        ("1234.567", "1234.567", ""),
        ("1.2E+3", "1200", ""),
        ("$ (5.00)", "-5", "USD"),
        ("-$.50", "-0.5", "USD"),
        ("5,00-", "-5", ""),
        ("\u22125", "-5", ""),
        ("12,- €", "12", "EUR"),
        ("12,-", "12", ""),
        ('="12"', "12", ""),
        ("$5 USD", "5", "USD"),
        (1.234, "1.234", ""),
    ],
)
def test_an_amount_is_read_exactly(written, value, unit):
    assert amount_of(written) == (Decimal(value), unit)


@pytest.mark.parametrize("written", ["1.2k", "5 M", "12 CR", "10-20", "2024-01-02", "1.2.3", "(5", "$5 €", "1 2", True])
def test_what_is_no_plain_amount_is_not_read_as_one(written):
    with pytest.raises(Unreadable, match="is not an amount"):
        amount_of(written)


@pytest.mark.parametrize("written", [None, "", "N/A", "\u2014", " $ -  "])
def test_a_blank_is_nothing_to_add(written):
    assert amount_of(written) is None


def test_an_open_decimal_mark_is_settled_by_the_column_or_the_user_and_never_guessed():
    with pytest.raises(Unreadable, match=r"could be 1234 or 1\.234\. .*--decimal"):
        amount_of("1,234", mark_of(["1,234", "7"]))
    assert amount_of("1,234", mark_of(["1,234", "7.5"])).value == 1234
    assert amount_of("1.234", mark_of(["1.234", "7,5"])).value == 1234
    assert mark_of(["7.5", "7,5"]) is None
    with pytest.raises(Unreadable, match="with the decimal mark"):
        amount_of("7,5", ".", is_named=True)
