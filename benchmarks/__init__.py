"""Times gpuens beside its peers. See docs/performance.md."""
