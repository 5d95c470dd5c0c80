"""A side-channel and fault-injection evaluation lab for SLH-DSA (FIPS 205).

The package itself holds `__version__`, and the errors that all its modules raise.
"""

from slhlab.errors import InputError, SlhlabError, ToolError

__version__ = "0.2.0"
__all__ = ["InputError", "SlhlabError", "ToolError", "__version__"]
