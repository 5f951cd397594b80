"""Arithmetic on named columns. An expression is walked, never run, so it can do nothing else."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from trialwise.errors import InputError, listing, require

LONGEST = 500  # characters
LARGEST_NUMBER = 1e300  # a larger integer may not fit a float
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
FUNCTIONS = {"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "sign": np.sign}
REDUCTIONS = {"min": np.minimum, "max": np.maximum}


def names_in(expression: str) -> list[str]:
    """The columns that an expression reads. Raises if it is anything but arithmetic."""
    names: list[str] = []

    def note(name: str) -> float:
        if name not in names:
            names.append(name)
        return 1.0

    _walk(_parse(expression), note)
    return names


def calculate(expression: str, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """An expression's value. Comparisons give 1 or 0, and whatever has no finite value is NaN."""
    require("column", names_in(expression), columns)
    result = _walk(_parse(expression), columns.__getitem__)
    return np.where(np.isfinite(result), result, np.nan)


def _parse(expression: str) -> ast.expr:
    if len(expression) <= LONGEST:
        with suppress(SyntaxError, ValueError):
            return ast.parse(expression.strip(), mode="eval").body
    raise InputError(
        f"{expression[:60]!r} is no formula of at most {LONGEST} characters. Write one like "
        "'a - b'."
    )


@np.errstate(all="ignore")
def _walk(node: ast.expr, look_up: Callable[[str], Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < LARGEST_NUMBER:
            return np.float64(number)
        case ast.Name(id=name):
            return look_up(name)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_walk(operand, look_up))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_walk(left, look_up), _walk(right, look_up))
        case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in OPERATORS:
            return _compare(OPERATORS[type(test)], _walk(left, look_up), _walk(right, look_up))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            values = (_walk(argument, look_up) for argument in arguments)
            if name in FUNCTIONS and len(arguments) == 1:
                return FUNCTIONS[name](*values)
            if name in REDUCTIONS and len(arguments) > 1:
                return reduce(REDUCTIONS[name], values)
    raise InputError(
        f"{ast.unparse(node)!r} is not arithmetic. Use column names, numbers, + - * / ** %, "
        f"comparisons, and {listing(FUNCTIONS | REDUCTIONS)}."
    )


def _compare(test: Callable[..., Any], left: Any, right: Any) -> np.ndarray:
    """1 or 0, and NaN where either side is unknown."""
    is_unknown = np.isnan(left + right)
    return np.where(is_unknown, np.nan, test(left, right))
