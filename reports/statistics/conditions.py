"""`--where`: comparisons of covariates and indices, joined by and, or and not. It is parsed, and never run as code."""

import ast
import operator
import re
from collections.abc import Collection
from functools import reduce
from typing import Any

import pandas as pd

from cohort.storage.covariates.fields import SEXES
from cohort.storage.covariates.headers import plain
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.refusals import is_refusal
from cohort.storage.errors import UsageError
from cohort.storage.tables.index_tables import VERDICTS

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
ALIASES = {"age": "age_years", "height": "height_cm", "weight": "weight_kg", "quality": "quality_score"}
ALIASES |= {"scanner": "scanner_key", "center": "centre", "bsa": "bsa_m2"}
# Values that are rightly spelled even if nobody has them yet.
OUR_VALUES = {"sex": ("female", "male"), **VERDICTS}
HINT = "write it like: bmi < 30 and smoker == 'never' and centre in (11025, 11027) and diabetes is null"


def find_column(columns: Collection[str], name: str) -> str:
    """The exact name, else the only one that differs in case and punctuation alone."""
    if name in columns:
        return name
    for wanted in (ALIASES.get(name.lower()), name):
        if alike := [column for column in columns if wanted and plain(column) == plain(wanted)]:
            if len(alike) > 1:
                raise UsageError(f"`{name}` could be any of {some(alike)}: spell it exactly")
            return alike[0]
    raise UsageError(
        f"no covariate is called `{name}`, nor any index; there are: {', '.join(list(columns)[:60])}"
    )


def is_name(token: str) -> bool:
    return token[0] not in "'\"<>=!&|" and token.lower() not in SPELLINGS


def names_in(where: str | None) -> list[str]:
    """The columns that a condition names, as it spells them."""
    return [token.strip("`") for token in TOKEN.findall(where or "") if is_name(token)]


class Condition:
    """`answers` are the columns in which a code may stand for a refusal to answer."""

    def __init__(self, people: pd.DataFrame, answers: Collection[str]) -> None:
        self.people, self.answers = people, answers
        self.names: dict[str, str] = {}

    def translate(self, token: re.Match[str]) -> str:
        text = token[0]
        if text[0] in "'\"":
            return repr(text[1:-1])
        if not is_name(text):
            return f" {SPELLINGS.get(text.lower(), text)} "
        self.names[alias := f"column{len(self.names)}"] = text.strip("`")
        return alias

    def operand(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return self.people[find_column(self.people.columns, self.names[node.id])].convert_dtypes()
        return ast.literal_eval(node)

    def refused(self, side: Any) -> pd.Series:
        is_answer = isinstance(side, pd.Series) and side.name in self.answers
        return is_refusal(side) if is_answer else pd.Series(False, self.people.index)

    def truth(self, node: ast.expr, is_negated: bool = False) -> pd.Series:
        """Null where a missing value or a refusal leaves it open, as in SQL."""
        match node:
            case ast.BoolOp(op, values):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(join, (self.truth(value, is_negated) for value in values))
            case ast.UnaryOp(ast.Not(), inner):
                return ~self.truth(inner, not is_negated)
            case ast.Compare(left, ops, rights):
                sides = list(map(self.operand, (left, *rights)))
                if any(isinstance(side, pd.Series) and side.name == "sex" for side in sides):
                    sides = list(map(sex_in_words, sides))
                pairs = zip(sides, ops, sides[1:], strict=False)
                return reduce(operator.and_, (self.compare(*pair, is_negated) for pair in pairs))
            case ast.Name():
                column = self.operand(node)
                if (known := column.mask(self.refused(column))).dropna().isin((0, 1)).all():
                    return pd.Series(known.astype("boolean"))
        raise ValueError("not a comparison")

    def compare(self, left: Any, op: ast.cmpop, right: Any, is_negated: bool) -> pd.Series:
        column, other = (left, right) if isinstance(left, pd.Series) else (right, left)
        is_open = self.refused(left) | self.refused(right)
        if isinstance(op, ast.Is | ast.IsNot) or other is None:
            if other is not None or not isinstance(op, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
                raise ValueError("`is` goes with null")
            return pd.Series(column.isna() == isinstance(op, ast.Is | ast.Eq), dtype="boolean").mask(is_open)
        if column.isna().all():
            return pd.Series(pd.NA, column.index, "boolean")
        is_membership = isinstance(op, ast.In | ast.NotIn)
        others = list(other) if is_membership and isinstance(other, tuple | list | set) else [other]
        values = [each for each in others if pd.api.types.is_scalar(each)]
        check_kind(column, values)
        if is_membership or isinstance(op, ast.Eq | ast.NotEq):
            check_spelling(column, values, is_excluded=isinstance(op, ast.NotEq | ast.NotIn) != is_negated)
            is_open &= ~column.isin(values)  # Whoever names a code means it.
        if is_membership:
            found = column.isin(others) == isinstance(op, ast.In)
            return pd.Series(found, dtype="boolean").mask(column.isna() | is_open)
        return pd.Series(COMPARISONS[type(op)](left, right), dtype="boolean").mask(is_open)


def sex_in_words(side: Any) -> Any:
    """The covariate file may have said F and M, and so may the condition."""
    if isinstance(side, tuple | list | set):
        return list(map(sex_in_words, side))
    return SEXES.get(side.lower(), side) if isinstance(side, str) else side


def check_kind(column: pd.Series, values: list[Any]) -> None:
    is_text = not pd.api.types.is_numeric_dtype(column)
    if any(isinstance(value, str) != is_text for value in values):
        kind = "text, so put the value in quotes" if is_text else "numbers, and can't be compared with text"
        raise UsageError(f"`{column.name}` holds {kind}; one value is {column.dropna().iloc[0]}")


def check_spelling(column: pd.Series, values: list[Any], is_excluded: bool) -> None:
    """Excluding a misspelt value would keep everyone, and one in the wrong case would match nobody."""
    if not (texts := [value for value in values if isinstance(value, str)]):
        return
    known = sorted({*column.dropna().unique(), *OUR_VALUES.get(str(column.name), ())})
    for text in texts:
        alike = [
            each for each in known if each != text and each.casefold().strip() == text.casefold().strip()
        ]
        if text not in known and (alike or is_excluded):
            raise UsageError(f"nobody's `{column.name}` is {text!r}; the values are {some(alike or known)}")
        if unnamed := [each for each in alike if each not in texts]:
            raise UsageError(f"`{column.name}` has both {text!r} and {unnamed[0]!r}: name both, with `in`")


def meets(people: pd.DataFrame, where: str, answers: Collection[str]) -> pd.Series:
    """Who is known to meet the condition. `answers` names the columns that came from the user's covariates."""
    if len(where) > MOST_CHARACTERS:
        raise UsageError(f"--where is over the limit of {MOST_CHARACTERS:,} characters")
    condition = Condition(people, answers)
    try:
        source = TOKEN.sub(condition.translate, where.replace("\n", " ")).strip()
        return condition.truth(ast.parse(source, mode="eval").body).fillna(False).astype(bool)
    except UsageError:
        raise
    except SyntaxError, ValueError, TypeError, AttributeError, KeyError, RecursionError:
        raise UsageError(f"can't understand --where {where!r}: {HINT}") from None
