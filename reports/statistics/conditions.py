"""`--where`: comparisons of covariates, joined by and, or and not. It is parsed, and never run as code."""

import ast
import operator
import re
from functools import reduce
from typing import Any

import pandas as pd

from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.sheets import plain
from cohort.storage.errors import UsageError

MOST_CHARACTERS = 2000
COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# What people who think in R or SQL type.
SPELLINGS = {"=": "==", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "true": "True"}
SPELLINGS |= {"false": "False", "null": "None", "na": "None", "none": "None"}
SPELLINGS |= {word: word for word in ("and", "or", "not", "in", "is")}
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>=!]=|&&|\|\||[=&|!]|(?<![\w.])[^\W\d][\w.]*""")
HINT = "write it like: bmi < 30 and smoker == 'never' and centre in (11025, 11027) and diabetes is null"


def find_column(people: pd.DataFrame, name: str) -> str:
    """The exact name, else the only one that differs in case and punctuation alone."""
    name = {"age": "age_years", "height": "height_cm", "weight": "weight_kg"}.get(name.lower(), name)
    alike = [column for column in people.columns if plain(column) == plain(name)]
    if name not in people and len(alike) != 1:
        raise UsageError(f"no covariate is called `{name}`; there are: {', '.join(people.columns[:60])}")
    return name if name in people else alike[0]


class Condition:
    def __init__(self, people: pd.DataFrame) -> None:
        self.people = people
        self.names: dict[str, str] = {}

    def translate(self, token: re.Match[str]) -> str:
        text = token[0]
        if text[0] in "'\"":
            return repr(text[1:-1])
        if text[0] in "<>=!&|" or text.lower() in SPELLINGS:
            return f" {SPELLINGS.get(text.lower(), text)} "
        self.names[alias := f"column{len(self.names)}"] = text.strip("`")
        return alias

    def operand(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return self.people[find_column(self.people, self.names[node.id])].convert_dtypes()
        return ast.literal_eval(node)

    def truth(self, node: ast.expr) -> pd.Series:
        """Null where a missing value leaves it open, as in SQL."""
        match node:
            case ast.BoolOp(op, values):
                return reduce(
                    operator.and_ if isinstance(op, ast.And) else operator.or_, map(self.truth, values)
                )
            case ast.UnaryOp(ast.Not(), inner):
                return ~self.truth(inner)
            case ast.Compare(left, ops, rights):
                sides = list(map(self.operand, (left, *rights)))
                return reduce(operator.and_, map(compare, sides, ops, sides[1:]))
            case ast.Name() if self.operand(node).dropna().isin((0, 1)).all():
                return pd.Series(self.operand(node).astype("boolean"))
        raise ValueError("not a comparison")


def compare(left: Any, op: ast.cmpop, right: Any) -> pd.Series:
    column, other = (left, right) if isinstance(left, pd.Series) else (right, left)
    if isinstance(op, ast.Is | ast.IsNot) or other is None:
        if other is not None or not isinstance(op, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
            raise ValueError("`is` goes with null")
        return pd.Series(column.isna() == isinstance(op, ast.Is | ast.Eq), dtype="boolean")
    is_membership = isinstance(op, ast.In | ast.NotIn)
    others = list(other) if is_membership and isinstance(other, tuple | list | set) else [other]
    is_text = not pd.api.types.is_numeric_dtype(column)
    if column.notna().any() and any(
        isinstance(each, str) != is_text for each in others if pd.api.types.is_scalar(each)
    ):
        kind = "text, so put the value in quotes" if is_text else "numbers, and can't be compared with text"
        raise UsageError(f"`{column.name}` holds {kind}; one value is {column.dropna().iloc[0]}")
    if column.isna().all():
        return pd.Series(pd.NA, column.index, "boolean")
    if is_text and isinstance(op, ast.NotEq | ast.NotIn):  # A misspelt value would keep everyone.
        known = ["female", "male"] if column.name == "sex" else sorted(column.dropna().unique())
        if strangers := [each for each in others if isinstance(each, str) and each not in known]:
            raise UsageError(f"nobody's `{column.name}` is {strangers[0]!r}; the values are {some(known)}")
    if is_membership:
        found = column.isin(others) == isinstance(op, ast.In)
        return pd.Series(found, dtype="boolean").mask(column.isna())
    return pd.Series(COMPARISONS[type(op)](left, right), dtype="boolean")


def meets(people: pd.DataFrame, where: str) -> pd.Series:
    """Who is known to meet the condition."""
    if len(where) > MOST_CHARACTERS:
        raise UsageError(f"--where is over the limit of {MOST_CHARACTERS:,} characters")
    condition = Condition(people)
    try:
        source = TOKEN.sub(condition.translate, where.replace("\n", " ")).strip()
        return condition.truth(ast.parse(source, mode="eval").body).fillna(False).astype(bool)
    except UsageError:
        raise
    except (SyntaxError, ValueError, TypeError, AttributeError, KeyError, RecursionError):
        raise UsageError(f"can't understand --where {where!r}: {HINT}") from None
