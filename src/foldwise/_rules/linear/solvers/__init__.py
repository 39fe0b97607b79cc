"""The numerical methods behind the linear rules."""
