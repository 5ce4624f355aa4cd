"""NVIDIA GPUs as devices. Only `probe` may be imported where CuPy is absent."""
