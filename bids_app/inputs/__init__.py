"""Readers of what users bring. Each returns checked, typed values."""
