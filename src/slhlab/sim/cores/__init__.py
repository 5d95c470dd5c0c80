"""Instruction-set cores for Cortex-M and RV32, which run ELF files at hundreds of MHz."""
