"""`python -m tests.emulator MODULE ...` runs a module with the emulated device as "cuda"."""

import runpy
import sys

from . import installed

if __name__ == "__main__":
    del sys.argv[0]
    with installed():
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
