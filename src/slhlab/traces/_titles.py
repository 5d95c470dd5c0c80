"""What the usual titles of columns, and the usual words for classes, mean."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

CLASS_WORDS = {
    "fixed": 0,
    "fix": 0,
    "random": 1,
    "rand": 1,
    "rnd": 1,
    "false": 0,
    "true": 1,
    "no": 0,
    "yes": 1,
}
TOTAL = re.compile(r"(totals?|sum|summe):?", re.I)
_SURE_LABEL = re.compile(r"(class[ _]?)?labels?|class(es)?|klasse", re.I)
LABEL_NAME = re.compile(rf"{_SURE_LABEL.pattern}|group|set", re.I)
FIELD_NAME = re.compile(
    rf"({LABEL_NAME.pattern}|is[ _-]?(fix(ed)?|rand(om)?)|fixed|random|keys?|pt|ct|text_?(in|out)|"
    r"(plain|cipher)([ _]?text)?|message|msg|nonce|iv|masks?|seed|[ps]k|opt_rand|randomizer)"
    r"([ _-][a-z]+)?",
    re.I,
)


def names_a_field(cell: str) -> bool:
    """Is this a title of metadata, which could not be a class instead?"""
    return bool(FIELD_NAME.fullmatch(cell)) and not cell.casefold().startswith(("fixed", "random"))


def has_two_values(cells: Iterable[str]) -> bool:
    """A stray value does not disqualify a column: it is reported later, with its trace."""
    counts = Counter(cell.casefold() for cell in cells)
    common = [count for _, count in counts.most_common(2)]
    return len(common) == 2 and common[0] > 1 and sum(common) >= 0.8 * counts.total()


def label_candidates(titles: Mapping[int, str], two_valued: Iterable[int]) -> list[int]:
    """The columns that may be the labels. "Set" and "group" are vague, and settle nothing."""
    sure = [column for column, title in titles.items() if _SURE_LABEL.fullmatch(title)]
    return sure or sorted({*two_valued, *(c for c, title in titles.items() if LABEL_NAME.fullmatch(title))})
