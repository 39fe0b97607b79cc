"""What the ensemble rules take from scikit-learn's private modules."""

from sklearn.ensemble._gb import _update_terminal_regions as refit_leaves
from sklearn.ensemble._gb import set_huber_delta

__all__ = ["refit_leaves", "set_huber_delta"]
