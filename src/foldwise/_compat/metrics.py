"""The private attributes of scikit-learn's scorers."""

from foldwise._compat.attributes import PrivateAttribute

_SCORER = "sklearn.metrics._scorer._Scorer"

_get_pos_label = PrivateAttribute(_SCORER, "_get_pos_label")
_kwargs = PrivateAttribute(_SCORER, "_kwargs")
_response_method = PrivateAttribute(_SCORER, "_response_method")
_score_func = PrivateAttribute(_SCORER, "_score_func")
_sign = PrivateAttribute(_SCORER, "_sign")
_scorers = PrivateAttribute("sklearn.metrics._scorer._MultimetricScorer", "_scorers")
