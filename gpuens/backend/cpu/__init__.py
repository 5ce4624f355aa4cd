"""The CPU as a device. Numba compiles its kernels, and is imported only to do that."""
