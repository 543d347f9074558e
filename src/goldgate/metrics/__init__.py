"""Figures from trials."""
