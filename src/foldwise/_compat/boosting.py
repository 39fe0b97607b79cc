"""What the ensemble rules take from scikit-learn's private modules."""

from sklearn.ensemble._gb import _update_terminal_regions, set_huber_delta

__all__ = ["_update_terminal_regions", "set_huber_delta"]
