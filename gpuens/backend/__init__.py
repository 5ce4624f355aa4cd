"""Devices, and the compilers that run one kernel source on each. See docs/architecture.md."""

from . import team
from .device import Device, Launch
from .kernel import Kernel
from .selection import NO_WORK, Work, get_device

__all__ = ["NO_WORK", "Device", "Kernel", "Launch", "Work", "get_device", "team"]
