"""The report of a study, as one self-contained page."""
