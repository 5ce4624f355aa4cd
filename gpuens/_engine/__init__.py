"""Encodes data, grows trees, predicts and explains, on any device. See docs/architecture.md."""
