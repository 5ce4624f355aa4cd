"""The fitted model as plain values, its predictions, and its views."""
