"""Exact SHAP values of a sum of trees."""
