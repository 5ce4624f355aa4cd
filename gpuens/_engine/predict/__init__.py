"""Walks rows down fitted trees."""
