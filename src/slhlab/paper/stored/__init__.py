"""Results of campaigns that are too long to repeat in a notebook. They hold no traces.

A stored run keeps its result.json, its command, and the lowest and highest t in each of 6,000 stretches.
A stored output keeps what a command printed. After a change to the RTL or the firmware, refresh them:

    slhlab synth --all --json | python -m slhlab.paper.stored synth
    slhlab bench --only hardware --full --json | python -m slhlab.paper.stored hardware
    slhlab reproduce --full --out out/full
    python -m slhlab.paper.stored out/full/masked src/slhlab/paper/stored/masked-all.json
    python -m slhlab.paper.stored out/full/accel src/slhlab/paper/stored/accel-sign.json
"""

from slhlab.paper.stored.runs import StoredRun, condense, load_stored, stored_names

__all__ = ["StoredRun", "condense", "load_stored", "stored_names"]
