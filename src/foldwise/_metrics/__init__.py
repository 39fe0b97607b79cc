"""What is known of each metric and scorer, and quicker ways to compute their scores.

``facts`` is the table of metrics. ``scorers`` inspects scorer objects. ``replay`` lets a scorer
read responses that are already computed. The formulas are in ``vectorised`` (for many models at
once) and ``confusion`` (for many decision thresholds at once).
"""
