"""Stores finished results, and serves them while their inputs are unchanged.

`base` is the interface. `resume` implements it, on the file of `store`, with values from `codec`
under digests from `keys`. Only `base` is imported by a run that has no checkpoint.
"""
