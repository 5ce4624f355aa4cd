"""Tests of the real CuPy, on a card or a simulation of one. They need `--device=cuda`."""
