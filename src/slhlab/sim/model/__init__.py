"""A native model of the SoC that gives Verilator's samples, bit for bit, for several traces at once.

native/ has about one file for each RTL module, with the RTL's register names. Traces run in lockstep, each in
a lane of a vector. Control state, such as the program counter, is held once and follows the first lane.
A trace that diverges from that lane is run again alone: its samples stay right, but it costs a whole vector's
time. While the core waits for the hash unit, only the rounds run.
"""
