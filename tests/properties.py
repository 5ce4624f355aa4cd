"""Property-based tests, seeded and quick."""

import hypothesis
from hypothesis import strategies as st

__all__ = ["for_all", "st"]


def for_all(n_examples, **strategies):
    settings = hypothesis.settings(
        max_examples=n_examples,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: settings(hypothesis.given(**strategies)(test))
