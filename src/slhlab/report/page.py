"""Self-contained HTML reports, built from sections of text, tables and figures. All text is escaped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from slhlab import __version__
from slhlab._advice import in_python
from slhlab._files import write_bytes
from slhlab.errors import InputError

Tone = Literal["good", "bad", "doubtful", "neutral"]
_LONG_WORD = re.compile(r"[^\s-]{18}")  # such as a register's name, which a table may break anywhere


class _Inline:
    """Jupyter shows it as a report does. Of a whole report, it shows the verdict and the first section."""

    def _repr_html_(self) -> str:
        return _render("inline.html", part=self, base=_seen_from_here(getattr(self, "folder", None)))

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(f"<{type(self).__name__}>")  # or a notebook would store each plot twice


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Badge:
    """A coloured word in a table."""

    text: str
    tone: Tone


@dataclass(frozen=True)
class Code:
    """A command in a table. A notebook shows `python` in its place, if there is one."""

    text: str
    python: str = ""


@dataclass(frozen=True)
class Link:
    """A link in a table, to a file beside the report."""

    text: str
    href: str


@dataclass(frozen=True)
class Table(_Inline):
    """Cells are text, numbers, None, badges, code or links."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""


@dataclass(frozen=True)
class Facts(_Inline):
    """Names and their values, such as settings."""

    values: Mapping[str, object]


@dataclass(frozen=True)
class Figure(_Inline):
    """`source` is a data URI, as `figures.embed` makes. A phone shows `narrow`, if there is one."""

    source: str
    caption: str
    narrow: str = ""


@dataclass(frozen=True)
class Html:
    """Markup that goes in as it is. Never build it from a user's text."""

    markup: str


@dataclass(frozen=True)
class Listing(_Inline):
    """Lines of a source file, each with its number and a note. A line that has a note is marked."""

    title: str
    lines: Sequence[tuple[int, str, str]]


Block = Text | Table | Facts | Figure | Html | Listing


@dataclass(frozen=True)
class Section(_Inline):
    """`folder` is where its report lies, so that a notebook can follow its links."""

    title: str
    blocks: Sequence[Block]
    folder: Path | None = field(default=None, compare=False)


@dataclass
class Report(_Inline):
    """A page that opens with its verdict.

    Attributes:
        facts: The headline figures.
        tag: Such as "Simulated".
        folder: Where the page lies, if it was written.
        is_part: Whether it lies below an overview, to which it then links.
    """

    title: str
    verdict: str
    tone: Tone
    summary: str
    facts: Mapping[str, object] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    warnings: Sequence[str] = ()
    tag: str = ""
    coverage: Sequence[str] = ()
    folder: Path | None = None
    is_part: bool = False

    def html(self) -> str:
        return _render("report.html", report=self, base="")

    def section(self, title: str) -> Section:
        """The section with this title, which shows itself in Jupyter."""
        sections = {section.title: section for section in self.sections}
        if title not in sections:
            raise InputError(f"this report has no section {title!r}: choose from {', '.join(sections)}")
        return replace(sections[title], folder=self.folder)

    def encoded(self) -> bytes:
        return self.html().encode("utf-8", "backslashreplace")  # a file's name need not be valid Unicode

    def write(self, path: Path) -> None:
        write_bytes(path, self.encoded())


def _seen_from_here(folder: Path | None) -> str | None:
    """What a notebook must put before a link into this folder. Jupyter may not serve what lies elsewhere."""
    if folder is None or not folder.is_relative_to(Path.cwd()) or ".." in folder.parts:
        return None
    return f"{folder.relative_to(Path.cwd()).as_posix()}/"


def _template(name: str) -> str:
    return (resources.files("slhlab.report") / "templates" / name).read_text("utf-8")


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(show=_show, kind=lambda value: type(value).__name__, numeric=_numeric)
    environment.filters["has_long_word"] = lambda value: bool(
        _LONG_WORD.search(_show(getattr(value, "text", value)))
    )
    return environment


def _render(name: str, **values: object) -> str:
    page, inline = _environment().get_template(name), name == "inline.html"
    values |= {"inline": inline, "worded": _for_a_cell if inline else str, "style": _template("report.css")}
    return str(page.render(**values, version=__version__))


def _for_a_cell(text: str) -> str:
    """Markup, in which advice names Python's arguments, and shows them as code."""
    from markupsafe import Markup, escape

    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(in_python(text)))))


def _show(value: object) -> str:
    value = value.item() if hasattr(value, "item") else value  # numpy's scalars
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        text = f"{value:,.2f}" if value == 0 or abs(value) >= 1 else f"{value:.3g}"
        return text.replace("inf", "\N{INFINITY}")
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_show(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_show, value))
    return "\N{EN DASH}" if value is None else str(value)


def _numeric(table: Table) -> list[bool]:
    """Which columns hold numbers, and so are aligned to the right."""
    return [
        any(isinstance(row[i], int | float) or hasattr(row[i], "item") for row in table.rows)
        for i in range(len(table.header))
    ]
