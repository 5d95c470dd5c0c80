"""The one sentence that says what a design withstands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from slhlab.faults.sweep.counts import Counts

_SUBJECTS = {
    "load": "the key load",
    "keygen": "key generation",
    "verify": "the verifier",
    "boot": "the boot loader",
    "answer": "the design",
    "prf": "the unit",
}
_NOUNS = ("flip", "skip", "cut")  # the models whose names can be counted
_NUMBERS = {2: "two", 3: "three", 4: "four"}


def withstands(swept: Sequence[Counts], settings: Mapping[str, Any]) -> str:
    """Such as "The signer withstands every single skip, but not two."."""
    subject = _SUBJECTS.get(swept[0].survey.operation, "the signer")
    alike: dict[str, list[str]] = {}
    for counts in swept:
        alike.setdefault(_predicate(counts, settings), []).append(counts.countermeasure)
    if [counts.countermeasure for counts in swept] == ["none"]:
        sentence = f"{subject} {next(iter(alike))}"
    else:
        sentence = "; ".join(
            f"under {_listed(names)}, {'it' if i else subject} {predicate}"
            for i, (predicate, names) in enumerate(alike.items())
        )
    return f"{sentence[0].upper()}{sentence[1:]}."


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _predicate(counts: Counts, settings: Mapping[str, Any]) -> str:
    models = set(settings.get("models") or ())
    noun = next((name for name in _NOUNS if models == {name}), "fault")
    tried: Counter[int] = Counter()
    for kind, entry in counts.tally:
        tried[kind.order] += entry.count
    broken = min((kind.order for kind, _ in counts.tally if kind.gets_through), default=None)
    held = [
        _every_single(noun, settings)
        if order == 1 and _is_whole(counts, settings)
        else _some(count, order, noun)
        for order, count in sorted(tried.items())
        if broken is None or order < broken
    ]
    if broken is None:
        return f"withstands {_listed(held)}" if held else "was not put to the test"
    number = _NUMBERS.get(broken, str(broken))
    if held:
        return f"withstands {_listed(held)}, but not {number}"
    return f"does not withstand {f'a single {noun}' if broken == 1 else f'{number} {noun}s'}"


def _is_whole(counts: Counts, settings: Mapping[str, Any]) -> bool:
    if chosen := counts.selection:
        return chosen.every_single and not chosen.undecided
    # A glitch has more settings than any sweep tries, and the hash level tries one fault at each site.
    one_each = settings["level"] == "hash" and set(settings["models"]) != {"cut"}
    several = settings.get("faults", 1) > 1 or settings.get("double")
    return settings["exhaustive"] and not (one_each or several or "glitch" in settings)


def _every_single(noun: str, settings: Mapping[str, Any]) -> str:
    text, sites = f"every single {noun}", list(settings.get("sites") or ["*"])
    if sites != ["*"]:
        text += " at the chosen sites"
    elif settings["level"] == "hash":
        text += " of a PRF call whose output is revealed"
    window = settings.get("window") or "all"
    return text if window == "all" else f"{text} in the window {window}"


def _some(count: int, order: int, noun: str) -> str:
    plural = "" if count == 1 else "s"
    what = {1: f"single {noun}{plural}", 2: f"pair{plural} of {noun}s"}.get(order)
    return f"the {count:,} {what or f'set{plural} of {order} {noun}s'} tried"
