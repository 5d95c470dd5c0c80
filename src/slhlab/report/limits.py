"""What a simulated verdict cannot say, as sections of a report."""

from slhlab.report.page import Section, Text

SIMULATION_LIMITS = Section(
    "What simulation leaves out",
    [
        Text(
            "These traces are simulated; no chip was measured. A sample is the number of flip-flops that "
            "toggle at one clock edge, over the whole system but its RAM array, plus any Gaussian noise that "
            "the settings name. A leakage setting, if there is one, changes that model."
        ),
        Text(
            "The model has no glitches in combinational logic, no coupling between wires, no unequal loads, "
            "no static power and at most a simple measuring chain, and synthesis may merge or move "
            "registers. Each of these can make a chip leak where its RTL does not. So a leak found here is "
            "a flaw in the design, while a pass is no evidence about silicon."
        ),
    ],
)
GATE_LIMITS = Section(
    SIMULATION_LIMITS.title,
    [
        Text(
            "These traces are simulated; no chip was measured. A sample counts the transitions of all nets "
            "in one clock period, in the netlist of the RTL as it is written. Synthesis and layout give "
            "other gates, delays and loads, and add coupling between wires. So a pass is no evidence about "
            "silicon. `slhlab probe` covers every choice of delays."
        )
    ],
)
