"""Genêt's shares of faults that are exploitable, and that verify, beside our sweeps."""

from collections.abc import Iterator, Sequence

from scipy.stats import binomtest

from slhlab.faults.sweep.result import SweepResult
from slhlab.paper.published import FAULT_SHARES
from slhlab.paper.reproduce.marks import UNEXPLAINED, Comparison, Comparisons, agreement

_ALPHA = 0.001
_EARLY_STEPS = (
    "The model takes a fault early in a signing chain to spoil the signature. Our signer derives the root "
    "from the same faulty chain, so the signature verifies."
)


def _shares(result: SweepResult) -> Iterator[Comparison]:
    size, totals = result.settings["params"].split("-")[1], result["none"].totals
    for name, theirs in FAULT_SHARES[size].items():
        count, total = totals[name], totals["injections"]
        agrees = binomtest(count, total, theirs).pvalue >= _ALPHA
        cause = _EARLY_STEPS if name == "verifies" and count > theirs * total else UNEXPLAINED
        ours = f"{count / total:.1%} of {total:,}"
        yield Comparison(f"{size} {name}", f"{theirs:.1%}", ours, agreement(agrees), "" if agrees else cause)


def compare_faults(results: Sequence[SweepResult]) -> Comparisons:
    """Compare hash-level sweeps with published figures.

    They must be of standard sets, and include the countermeasure "none".
    """
    rule = (
        "One fault in a random hash call of an unprotected signer. The published shares are from the "
        "scripts of Genêt, On Protecting SPHINCS+ Against Fault Attacks (TCHES 2023), run with the "
        f"parameters of FIPS 205. Ours agrees unless a binomial test rejects that at {_ALPHA:.1%}."
    )
    return Comparisons("Genêt: random faults", rule, [row for result in results for row in _shares(result)])
