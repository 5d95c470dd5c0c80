"""The CW305 board, the scopes and the glitcher. None of this has run on hardware.

The USB bus cannot wait for a slower clock, so the host never touches the SoC's RAM, and writes scripts
instead (rtl/cw305/registers.toml lists their instructions). Unlike the simulator, the board starts a trace
with the previous one's data in its registers. That adds noise to a few cycles, independent of the class.
"""
