import itertools
import json
import time
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepworth import calculate
from stepworth.study.arithmetic.calculator import CalculatorError, evaluate, shown

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases/calculator.jsonl").read_text().splitlines()]
MORE = {
    "-2 ** 2": "-4",
    "2 ** -1": "0.5",
    "2 ** 3 ** 2": "512",
    "007 + 1.": "8",
    " 1e3\n+ .5 ": "1000.5",
    "0 * -1": "0",
    "+".join(["1"] * 60): "60",
    "-(" * 23 + "1" + ")" * 23: "-1",
    "-(" * 24 + "1" + ")" * 24: None,
    "(" * 1900 + "1" + ")" * 1900: None,
    "1" * 5000: None,
    "-1+" * 33 + "1": None,
    **dict.fromkeys(["0 ** 0", "0 ** -1", "1e999999999999999999999", "0.1 ** 9999", "1_000", "0x10", "1j", "5 % 2"]),
    **dict.fromkeys(["7 // 2", "2 ^ 3", "1 2", "(1", "1)", "percent", "percent()", "nan", "\u0663", "1 +", "2(3)"]),
}


@pytest.mark.parametrize(
    ("expression", "value"), [*((c["expression"], c["value"]) for c in CASES), *MORE.items()], ids=lambda x: str(x)[:20]
)
def test_cases(expression, value):
    if value is None:
        with pytest.raises(CalculatorError):
            calculate(expression)
    else:
        assert str(calculate(expression)) == value


def combined(parts):
    (left, a), sign, (right, b) = parts
    value = None if None in (a, b) or (sign == "/" and not b) else eval(f"a {sign} b")
    return f"({left} {sign} {right})", value


NUMBERS = st.integers(-9999, 9999).map(lambda n: (f"({Decimal(n) / 100})", Fraction(n, 100)))
TREES = st.recursive(
    NUMBERS, lambda inner: st.tuples(inner, st.sampled_from("+-*/"), inner).map(combined), max_leaves=8
)


@given(TREES)
def test_agrees_with_exact_fractions(tree):
    expression, exact = tree
    if exact is None:
        with pytest.raises(CalculatorError, match="division by zero"):
            calculate(expression)
    else:
        assert abs(Fraction(calculate(expression)) - exact) <= Fraction(1, 10**30) * max(1, abs(exact))


@given(st.text("0123456789+-*/(). e,%percent", max_size=40) | st.text(max_size=20))
def test_any_text_gives_a_finite_number_or_a_calculator_error(text):
    try:
        value = calculate(text)
    except CalculatorError as error:
        assert str(error)
    else:
        assert value.is_finite()
        assert Decimal(shown(value)) == pytest.approx(value, rel=Decimal("1e-5"))


def test_a_pause_does_not_change_the_result(monkeypatch):
    for clock in ("thread_time", "process_time", "monotonic", "perf_counter", "time"):
        monkeypatch.setattr(time, clock, itertools.count(step=60).__next__)
    value = calculate("1 + 1")
    monkeypatch.undo()
    assert value == 2


def test_reports_operations_and_helpers():
    done = evaluate("millions(2) / thousands(-4)")
    assert (done.value, done.operations, done.helpers) == (-500, 4, ("millions", "thousands"))


@pytest.mark.parametrize(
    ("expression", "text"), [("1 / 3", "0.333333"), ("1234567.891", "1234567.89"), ("1 / 30000", "0.0000333333")]
)
def test_the_model_sees_a_short_result(expression, text):
    assert shown(calculate(expression)) == text
