"""Stores finished results, and serves them while their inputs are unchanged."""
