"""The study's calculator: decimal arithmetic and four helpers, inside fixed limits."""

import decimal
import re
from dataclasses import dataclass
from decimal import Decimal
from math import prod

MAX_CHARACTERS = 4_000
MAX_NODES = 128
MAX_DEPTH = 24
MAX_OPERATIONS = 64
PRECISION = 50
MAX_EXPONENT = 100

HELPERS = {
    "percent": Decimal("0.01"),
    "thousands": Decimal(10**3),
    "millions": Decimal(10**6),
    "billions": Decimal(10**9),
}

_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[A-Za-z_]\w*|\*\*|\S")
_HINTS = {
    ",": "write numbers without commas, and give a helper one argument",
    "%": "write percent(x)",
    "^": "write ** for a power",
    "$": "write numbers without a currency sign",
}
_CONTEXT = decimal.Context(
    prec=PRECISION,
    Emax=MAX_EXPONENT,
    Emin=-MAX_EXPONENT,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow, decimal.Underflow],
)


class CalculatorError(ValueError):
    """The message is the same on every machine: it goes back to the model, and is replayed later."""


@dataclass(frozen=True)
class Calculation:
    value: Decimal
    operations: int
    helpers: tuple[str, ...]

    @property
    def unscaled(self) -> Decimal:
        """The value with the factor of each helper that was used taken out."""
        return self.value / prod((HELPERS[name] for name in self.helpers), start=Decimal(1))


def calculate(expression: str) -> Decimal:
    """The value of `+ - * / **`, brackets and percent, thousands, millions and billions.

    Raises CalculatorError for anything else, and beyond the limits above. A run such as `1 + 2 + 3` is
    one level deep however long it is; only the number of operations bounds it.
    """
    return evaluate(expression).value


def evaluate(expression: str) -> Calculation:
    if len(expression) > MAX_CHARACTERS:
        raise CalculatorError(f"the expression is longer than {MAX_CHARACTERS} characters")
    parser = _Parser(expression)
    try:
        with decimal.localcontext(_CONTEXT):
            value, _ = parser.sum()
            if parser.tokens:
                raise _unexpected(parser.tokens[-1])
            return Calculation(Decimal(plain(value)), parser.operations, tuple(sorted(parser.helpers)))
    except (decimal.Overflow, decimal.Underflow):
        raise CalculatorError("a number is too large or too small") from None
    except decimal.DecimalException:
        raise CalculatorError("the result is not a real number") from None


def plain(value: Decimal) -> str:
    """Without an exponent, trailing zeros or a negative zero."""
    return f"{value.normalize(_CONTEXT):f}" if value else "0"


def shown(value: Decimal) -> str:
    """A result as the model sees it: six significant digits, but never fewer than two decimals."""
    places = min(max(2, 5 - value.adjusted()), PRECISION - 1 - value.adjusted())
    return plain(value.quantize(Decimal(1).scaleb(-places), context=decimal.Context(prec=PRECISION + 1)))


def _unexpected(token: str) -> CalculatorError:
    hint = _HINTS.get(token, f"use numbers, + - * / **, brackets and {', '.join(HELPERS)}")
    return CalculatorError(f"unexpected {token[:20]!r}: {hint}")


class _Parser:
    """Evaluates as it reads. Each rule gives its value and its depth."""

    def __init__(self, expression: str) -> None:
        self.tokens = _TOKEN.findall(expression)[::-1]
        self.nodes = self.operations = self.open = 0
        self.helpers: set[str] = set()

    def sum(self) -> tuple[Decimal, int]:
        value, depth = self.product()
        nested = depth
        while sign := self._take("+", "-"):
            other, other_depth = self.product()
            value, depth = value + other if sign == "+" else value - other, max(depth, other_depth)
            nested = self._operation(depth)
        return value, nested

    def product(self) -> tuple[Decimal, int]:
        value, depth = self.signed()
        nested = depth
        while sign := self._take("*", "/"):
            other, other_depth = self.signed()
            if sign == "/" and not other:
                raise CalculatorError("division by zero")
            value, depth = value * other if sign == "*" else value / other, max(depth, other_depth)
            nested = self._operation(depth)
        return value, nested

    def signed(self) -> tuple[Decimal, int]:
        # Every recursion passes through here. A level may be written as both a sign and a bracket.
        self.open += 1
        if self.open > 2 * MAX_DEPTH:
            raise CalculatorError(f"the expression is nested deeper than {MAX_DEPTH}")
        if sign := self._take("+", "-"):
            value, depth = self.signed()
            result = -value if sign == "-" else value, self._operation(depth)
        else:
            result = self.power()
        self.open -= 1
        return result

    def power(self) -> tuple[Decimal, int]:
        base, depth = self.atom()
        if not self._take("**"):
            return base, depth
        exponent, exponent_depth = self.signed()
        if not base and exponent < 0:
            raise CalculatorError("division by zero")
        return base**exponent, self._operation(max(depth, exponent_depth))

    def atom(self) -> tuple[Decimal, int]:
        if not self.tokens:
            raise CalculatorError("the expression is empty or incomplete")
        token = self.tokens.pop()
        if re.match(r"\.?[0-9]", token):
            self._node()
            return _CONTEXT.create_decimal(token), 1
        if token != "(" and not (token in HELPERS and self._take("(")):
            raise _unexpected(token)
        value, depth = self.sum()
        if not self._take(")"):
            raise _unexpected(self.tokens[-1]) if self.tokens else CalculatorError("a bracket is not closed")
        if token == "(":
            return value, depth
        self.helpers.add(token)
        return value * HELPERS[token], self._operation(depth)

    def _take(self, *wanted: str) -> str | None:
        return str(self.tokens.pop()) if self.tokens and self.tokens[-1] in wanted else None

    def _node(self) -> None:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            raise CalculatorError(f"the expression has more than {MAX_NODES} parts")

    def _operation(self, depth: int) -> int:
        self._node()
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise CalculatorError(f"the expression has more than {MAX_OPERATIONS} operations")
        if depth >= MAX_DEPTH:
            raise CalculatorError(f"the expression is nested deeper than {MAX_DEPTH}")
        return depth + 1
