"""Devices, and the compilers that run one kernel source on each. See docs/architecture.md."""

from . import team
from .device import Device, Launch
from .kernel import Kernel
from .selection import get_device

__all__ = ["Device", "Kernel", "Launch", "get_device", "team"]
