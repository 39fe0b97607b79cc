"""The private methods of scikit-learn's naive Bayes estimators that their rule calls."""

from foldwise._compat.attributes import PrivateAttribute

_GAUSSIAN = "sklearn.naive_bayes.GaussianNB"
_DISCRETE = "sklearn.naive_bayes.MultinomialNB"

_check_X = PrivateAttribute(_GAUSSIAN, "_check_X")
_joint_log_likelihood = PrivateAttribute(_GAUSSIAN, "_joint_log_likelihood")
_check_alpha = PrivateAttribute(_DISCRETE, "_check_alpha")
_update_class_log_prior = PrivateAttribute(_DISCRETE, "_update_class_log_prior")
_update_feature_log_prob = PrivateAttribute(_DISCRETE, "_update_feature_log_prob")
