"""What is evaluated, how deeply, and what it claims."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from slhlab._settings import choose, read_toml, typed
from slhlab.analysis.statistics.thresholds import ALPHA, check_alpha
from slhlab.capture.experiment_file import load_bench
from slhlab.catalog.settings import TargetSettings
from slhlab.errors import InputError
from slhlab.targets.lookup import is_file, is_target_file

LEVELS = ("quick", "3", "4")
KINDS = ("timing", "leakage", "recovery", "faults")

_OF_A_SET = ("labels", "label_field", "label_order", "channel", "align", "exclude_outliers")


@dataclass(frozen=True)
class Claims:
    """What a design promises. A finding fails an evaluation only if it contradicts one of these.

    Args:
        order: No leak up to this order, 0 to 2. From 1 on, SK.seed must not be recovered either.
        timing: No timing follows a secret. By default that is claimed wherever it can be tested.
        faults: The countermeasures that let no fault through. That of your own design is called "own". By
            default your signer claims it, and a built-in target those that compute everything twice.
    """

    order: int = 1
    timing: bool | None = None
    faults: list[str] | None = None

    def __post_init__(self) -> None:
        choose("claimed order", self.order, (0, 1, 2))


@dataclass(frozen=True)
class Plan(TargetSettings):
    """What `evaluate` tests, and how deeply. Give either `target` or `set`.

    The settings that are not explained here are those of `Experiment`, or options of `slhlab evaluate`.

    Args:
        set: The path of a stored trace set.
        level: "quick", or "3" or "4" for the traces that ISO/IEC 17825 asks for at that level.
        device, evaluator: Names for the report.
        claims: What the design promises, as `Claims`.
        traces: The traces of each t-test, in place of the quick level's number.
        skip: Kinds of test to leave out, among "timing", "leakage", "recovery" and "faults".
    """

    set: Path | None = None
    level: str = "quick"
    device: str | None = None
    evaluator: str | None = None
    claims: Claims = field(default_factory=Claims)
    alpha: float = ALPHA
    fixed_keys: int = 3
    skip: list[str] = field(default_factory=list)
    labels: Path | None = None
    label_field: str | None = None
    label_order: str | None = None
    channel: str | None = None
    align: str | None = None
    exclude_outliers: bool | None = None

    def __post_init__(self) -> None:
        if bool(self.target) == bool(self.set):
            raise InputError("name one thing to evaluate: a target, or a stored set")
        choose("level", self.level, LEVELS)
        check_alpha(self.alpha)
        for kind in self.skip:
            choose("kind of test", kind, KINDS)
        if not 1 <= self.fixed_keys <= 100:
            raise InputError(f"fixed-keys must be from 1 to 100, not {self.fixed_keys}")
        if self.traces is not None and self.level != "quick":
            raise InputError(f"level {self.level} sets the number of traces itself: leave out traces")
        of_a_target = self.target_settings().keys() - {"params", "seed"}
        for name in of_a_target if self.set else _OF_A_SET:
            if getattr(self, name) is not None:
                raise InputError(
                    f"{name.replace('_', '-')} applies only to a {'target' if self.set else 'set'}"
                )

    def target_settings(self) -> dict[str, Any]:
        """Those of an experiment that the plan states."""
        stated = (each.name for each in fields(TargetSettings) if getattr(self, each.name) != each.default)
        return {name: getattr(self, name) for name in stated}

    @classmethod
    def read(cls, path: Path | None, **given: Any) -> "Plan":
        """`path` is a plan, a target file or a stored set. What is `given` replaces what a plan says."""
        if not (path and is_file(str(path))):
            return cls(set=path, **given)
        table = {key.strip().lower(): value for key, value in read_toml(path).items()}
        if is_target_file(table):
            return cls(**(given if "target" in given else given | {"target": str(path)}))
        if not isinstance(claims := table.pop("claims", {}), dict):
            raise InputError(f"{path}: claims must be a table, [claims]")
        table |= {"level": str(table["level"]).strip().lower()} if "level" in table else {}
        found = typed(table, cls, path, path.parent)
        if is_file(found.get("target")):
            found["target"] = str(path.parent / found["target"])
        if found.get("bench") and given.get("bench"):
            given["bench"] = load_bench(given["bench"], load_bench(found["bench"]))
        return replace(cls(**found | given), claims=Claims(**typed(claims, Claims, f"{path} [claims]")))
