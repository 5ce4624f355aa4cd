"""Bagging, with a *bag* for each way to fit and consult members: trees, neighbours, or any.

A bag gives *outputs*, of shape (n_rows, n_outputs): class shares, or a regressor's values.
"""
