"""A design as a netlist of simple gates, simulated for hundreds of traces at once."""
