"""The parts of a design that its evaluator has put out of scope."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from slhlab._settings import choose_near


def comparable(path: str) -> str:
    """A path without the names that tools make up for generate blocks, since each has its own."""
    return re.sub(r"genblk\d+\.?", "", path)


def wildcard(pattern: str) -> str:
    """A regular expression for a name in which * stands for any text."""
    return ".*".join(map(re.escape, pattern.strip().split("*")))


def _above(path: str) -> Iterator[str]:
    return (path[: dot.start()] for dot in re.finditer(r"\.", path))


@dataclass(frozen=True)
class Scope:
    """Paths are `comparable`.

    Attributes:
        names: The ports, nets and registers that are out of scope by their own names.
        instances: Those that are out of scope as a whole, each with its inputs. What drives them is not.
    """

    names: Sequence[str] = ()
    instances: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, patterns: Sequence[str], variables: Sequence[str], inputs: Mapping[str, Sequence[str]]
    ) -> "Scope":
        """`inputs` has those of each instance. A pattern that matches nothing is an InputError."""
        names, instances = set[str](), set[str]()
        for pattern in patterns:
            matches = re.compile(rf"{wildcard(pattern)}(\..*)?").fullmatch
            found = (
                [*filter(matches, variables)],
                [path for path in inputs if matches(f"{path}.") or matches(path)],
            )
            if not any(found):
                choose_near("port, instance or net, for out_of_scope,", pattern, [*variables, *inputs])
            names.update(found[0])
            instances.update(found[1])
        return cls(
            sorted(comparable(name) for name in names if instances.isdisjoint(_above(name))),
            {
                comparable(path): inputs[path]
                for path in sorted(instances)
                if instances.isdisjoint(_above(path))
            },
        )

    def instance_of(self, path: str) -> str | None:
        """The instance out of scope that this is, or lies in."""
        return next((each for each in _above(f"{comparable(path)}.") if each in self.instances), None)

    def has_name(self, path: str) -> bool:
        """An entry of an array goes by the array's name."""
        return any(comparable(each) in self._names for each in (path, re.sub(r"(\[\d+\])+$", "", path)))

    def hides(self, path: str) -> bool:
        return self.has_name(path) or self.instance_of(path) is not None

    @cached_property
    def _names(self) -> set[str]:
        return set(self.names)
