"""Encoding, growth and prediction, one stage a file. See docs/architecture.md."""
