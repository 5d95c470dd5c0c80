"""Stand-ins below the makers' libraries: USB devices for chipwhisperer, a driver for picosdk.

Three things are replaced: usb1's context, Pico's native driver, and the passing of time. The doubles are:

- the CW305's SAM3U with its bus timing and three builds of its firmware, the clock primitives and the .bit
  file, around our RTL under Verilator, with unrelated clocks;
- a ChipWhisperer's FPGA registers, inferred from the library's code and the Husky's HDL;
- Pico's driver, with a 2208B's limits;
- a microcontroller's UART, trigger pin and reset, around the board template's Arm program on our Cortex-M4;
- ChipWhisperer's make rules, HAL and SimpleSerial, with which that program is built.
"""
