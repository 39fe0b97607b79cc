"""Passages that several public docstrings share, and the decorator that splices them in.

In a docstring or a passage, a line that holds only ``{name}`` stands for the passage of that
name, indented as the line is.
"""

import inspect
import re
import textwrap

_PLACEHOLDER = re.compile(r"^( *)\{([A-Za-z_]+)\}$", re.MULTILINE)


def documented[Documented](public: Documented) -> Documented:
    """Replace the placeholders in the docstring of a class or function."""
    if public.__doc__:  # python -OO strips docstrings.
        public.__doc__ = _expand(inspect.cleandoc(public.__doc__))
    return public


def _expand(text: str) -> str:
    def passage(match: re.Match[str]) -> str:
        indent, name = match.groups()
        return textwrap.indent(_expand(_PASSAGES[name]), indent)

    return _PLACEHOLDER.sub(passage, text)


_DATA = {
    "estimator": """\
estimator : estimator
    A model or pipeline with scikit-learn's interface. Only clones of it are fitted.""",
    "X": """\
X : array-like or sparse matrix of shape (n_samples, n_features)
    The rows, in any form that the estimator takes, such as a data frame or a list of texts.""",
    "y": """\
y : array-like of shape (n_samples,) or (n_samples, n_outputs) or None
    The target; None for an unsupervised estimator.""",
    "groups": """\
groups : array-like of shape (n_samples,), optional
    A label for each row. If ``cv`` is a number or None, rows with the same label stay in one
    fold; otherwise the labels go to the splitter. They also reach any ``cv`` inside the
    estimator. With metadata routing enabled, pass them in ``params`` instead.""",
    "params": """\
params : dict, optional
    Keywords for the estimator's ``fit``. Those with a value for each row are cut to the fold.
    With metadata routing enabled, they also go to a scorer or splitter that requests them.""",
}

_SCORING = {
    "about_cv": """\
How the rows are split: a number of folds, a splitter, or pairs of training and test indices.
A number gives unshuffled folds, stratified for a binary or multiclass classifier. If
``groups`` are given, it gives folds of whole groups, and fewer groups than folds is an error.""",
    "cv": """\
cv : int, splitter or iterable of splits, optional
    {about_cv}
    The default is 5 folds.""",
    "about_scoring": """\
The metric: a scorer's name such as ``"roc_auc"``, or a callable ``scorer(estimator, X, y)``.
Higher is better. The default is the estimator's own ``score`` method.""",
    "scoring": """\
scoring : str or callable, optional
    {about_scoring}""",
    "multimetric_scoring": """\
scoring : str, callable, list, tuple or dict, optional
    {about_scoring}
    For several metrics, pass a list of names, a dict of scorers by name, or a callable that
    returns a dict of scores.""",
    "error_score": """\
error_score : float or "raise", default=np.nan
    The score of a fit that raises, cannot be scored, exceeds ``fit_timeout`` or crashes its
    worker process. Failures are reported in a warning, by cause. ``"raise"`` stops at the
    first failure instead.""",
    "about_train_score": "Whether to score the training rows too, which takes extra time.",
    "return_train_score": """\
return_train_score : bool, default=False
    {about_train_score}""",
}

_RUNNING = {
    "n_jobs": """\
n_jobs : int, optional
    How many cores to use; -1 for all. The fits run on threads, in this process or in worker
    processes, depending on the estimator and the amount of work, or on the joblib back end that
    you have selected. None starts no process, unless ``joblib.parallel_config`` sets a number:
    work that is safe in threads then takes as many as OpenMP may, and other work one.""",
    "verbose": """\
verbose : int, default=0
    How much to print: 1 for an overview, 2 for a line as each fit ends, 3 for its scores too.""",
    "brief_verbose": """\
verbose : int, default=0
    If positive, print the time taken and the work that was shared.""",
    "about_pre_dispatch": """\
Accepted for compatibility and ignored: tasks are made as the workers need them.""",
    "pre_dispatch": """\
pre_dispatch : int or str, default="2*n_jobs"
    {about_pre_dispatch}""",
    "run_keywords": """\
progress : bool, default=True
    Show a progress bar in terminals and notebooks once the run has lasted two seconds.
exact : bool, default=True
    If true, the scores of a seeded estimator are scikit-learn's. If false, a model may be
    fitted by a quicker method: to at least the estimator's tolerance, or from the same
    distribution.
checkpoint : str or path, optional
    A file that keeps each score as it is computed. Running again computes only what is missing.
fit_timeout : float, optional
    Seconds after which one fit, with its scoring, is stopped and counts as failed. The fits
    then run in worker processes. It needs Linux or macOS.
max_time : float, optional
    Seconds after which the run ends with the results that it has. A refit takes extra time.""",
}

_SEARCH_PARAMETERS = {
    "param_grid": """\
param_grid : dict or list of dict
    The values to try, by parameter name; ``step__name`` reaches into a pipeline. Each
    combination is a candidate. A list of dicts joins their grids. More than 1,000,000
    candidates or 20,000,000 fits are refused.""",
    "param_distributions": """\
param_distributions : dict or list of dict
    For each parameter name, a list of values or a distribution with an ``rvs`` method, such as
    SciPy's. If there are only lists, no combination is drawn twice. With several dicts, each
    candidate comes from one of them.""",
    "refit": """\
refit : bool, str or callable, default=True
    Whether to fit the best candidate on all the rows, so that the search can predict. With
    several metrics, give the name of the one that decides. A callable, such as the result of
    ``one_standard_error``, takes ``cv_results_`` and returns the index of its choice.""",
    "adaptive_refit": """\
{refit}
    The search is guided by one metric, so with several it must be named: here, or in
    ``one_standard_error``.""",
    "search_error_score": """\
{error_score}
    Error scores never lift a candidate into first place over one whose scores are real. If no
    candidate has a finite mean score, ``fit`` raises ValueError.""",
    "candidate_random_state": """\
random_state : int or RandomState, optional
    Seeds the draw of the candidates, but not the estimator or the splitter.""",
    "halving_keywords": """\
factor : int or float, default=3
    Each round keeps one in ``factor`` of the candidates, and multiplies their resources by it.
resource : str, default="n_samples"
    What grows from round to round: the number of rows, or an integer parameter of the
    estimator that is not searched, such as ``"n_estimators"``.
max_resources : int or "auto", default="auto"
    The most that a candidate gets in any round. ``"auto"`` means all the rows, so any other
    resource needs a number.""",
    "about_min_resources": """\
What each candidate gets in the first round. ``"smallest"`` is two rows for each split, times
the number of classes for a classifier, or 1 of any other resource. ``"exhaust"`` raises that
so that the last round comes as close to ``max_resources`` as it can.""",
    "halving_settings": """\
aggressive_elimination : bool, default=False
    Whether to repeat the first round's resources as often as is needed to reach the last round
    with about ``factor`` candidates at most. Otherwise the rounds end when resources run out.
cv : int, splitter or iterable of splits, default=5
    {about_cv}
    A splitter must give the same splits each time, so seed one that shuffles.
{scoring}
refit : bool, default=True
    Whether to fit the last round's best candidate on all the rows, so that the search can
    predict.
{search_error_score}
return_train_score : bool, default=True
    {about_train_score}""",
}

_SEARCH_ATTRIBUTES = {
    "cv_results": """\
cv_results_ : dict
    A table by column, with a row for each candidate; ``pandas.DataFrame`` accepts it.

    - ``params`` holds each candidate's parameters, and ``param_<name>`` one of them.
    - ``split<k>_test_score`` is the score on one split. ``mean_test_score``,
      ``std_test_score`` and ``rank_test_score`` summarise the splits. With several metrics,
      each one's name takes the place of ``score``.
    - ``split<k>_train_score``, ``mean_train_score`` and ``std_train_score`` are there if
      ``return_train_score`` is set.
    - ``mean_fit_time``, ``std_fit_time``, ``mean_score_time`` and ``std_score_time`` are in
      seconds. Shared work is divided among the candidates that shared it.""",
    "search_attributes": """\
best_estimator_ : estimator
    The chosen candidate, fitted on all the rows. It loads without foldwise. Absent if
    ``refit=False``.
best_params_ : dict
    The chosen candidate's parameters. Absent with several metrics and ``refit=False``.
best_index_ : int
    Its row in ``cv_results_``. Absent when ``best_params_`` is.
best_score_ : float
    Its mean test score. This is optimistic, because the same folds chose it; ``estimate()``
    and ``nested_cv`` give the score on new data. Absent when ``best_params_`` is, or if a callable
    ``refit`` other than ``one_standard_error`` made the choice.
scorer_ : callable or dict
    The scorer, or the scorers by name.
multimetric_ : bool
    Whether there are several metrics.
n_splits_ : int
    The number of splits.
refit_time_ : float
    The seconds that fitting ``best_estimator_`` took. Absent if ``refit=False``.
classes_, n_features_in_, feature_names_in_ : ndarray, int, ndarray
    The class labels, the number of columns and their names, where ``best_estimator_`` has them.
plan_ : Plan
    What was shared, and what was not and why.
failures_ : list of Notice
    The fits that failed, by cause, with a count and an example candidate.
warnings_ : list of Notice
    The warnings that the fits issued, in the same form.
n_left_out_ : int
    How many candidates ``max_time`` or Ctrl-C left out of ``cv_results_``.""",
    "halving_attributes": """\
{cv_results}
    - A candidate has a row for each round that it took part in. ``iter`` is the round, and
      ``n_resources`` what it was given. Only the last round's rows can be chosen, and from
      scikit-learn 1.10 only they are here.
all_cv_results_ : dict of ndarray
    From scikit-learn 1.10: the rows of all the rounds, without ranks.
n_resources_ : list of int
    What each candidate got, by round.
n_candidates_ : list of int
    The number of candidates, by round.
n_remaining_candidates_ : int
    How many candidates would have gone on after the last round.
min_resources_ : int
    ``min_resources`` as a number.
max_resources_ : int
    ``max_resources`` as a number.
n_iterations_ : int
    The number of rounds that were run.
n_possible_iterations_ : int
    The number of rounds that fit between ``min_resources_`` and ``max_resources_``.
n_required_iterations_ : int
    The number of rounds needed for the last to have about ``factor`` candidates at most.
{search_attributes}""",
}

_NESTED = {
    "nested_keywords": """\
X, y : array-like
    The rows and, unless the estimator is unsupervised, their target.
cv : int, splitter or iterable of splits, optional
    The outer splits. A number gives that many shuffled folds, stratified for a classifier and
    by group if there are groups. By default: 5 folds 3 times below 1,000 rows, twice below
    100,000, and then one hold-out of a fifth.
groups : array-like, optional
    Rows with the same label stay together, in the outer folds and in the search's own.
sample_weight : array-like, optional
    Used in fitting and in scoring, at both levels. In a pipeline the last step gets them.
params : dict, optional
    Further keywords for ``fit``.
scoring : str, callable, list or dict, optional
    The metrics to report, of which the first decides; by default the search's own. The search
    still tunes by its own. Besides scikit-learn's names there are ``"sensitivity"``,
    ``"specificity"`` and, after the first place, ``"brier"``.
final_cv : int or splitter, optional
    The search's ``cv`` when it is tuned on all the rows.
{n_jobs}
random_state : int, RandomState or None, default=0
    Shuffles the outer folds, unless ``cv`` is a splitter.""",
}

_STATS = {
    "split_sizes": """\
n_train, n_test : float
    The numbers of rows in a split's training and test sets. Only their ratio matters.""",
    "paired_scores": """\
a, b : array-like of shape (n_splits,)
    The two models' scores on the same splits, in the same order. Higher is better.
{split_sizes}""",
}

_PLOTS = {
    "curve_result": """\
result : NestedResult, Comparison or dict
    What `nested_cv` or `compare` returned; of a comparison, the winner is shown. A dict of results
    by name, such as a comparison's ``results``, gets a curve for each.""",
    "curve_positive": """\
positive : label, optional
    The one class to show; by default the scorer's of two, or the ten commonest of many.""",
    "ax": """\
ax : matplotlib.axes.Axes, optional
    Where to draw; by default on a new figure.""",
}

_PASSAGES = _DATA | _SCORING | _RUNNING | _SEARCH_PARAMETERS | _SEARCH_ATTRIBUTES | _NESTED
_PASSAGES |= _STATS | _PLOTS
