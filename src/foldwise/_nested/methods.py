"""A run's design in the words of a paper's methods section, with its sources."""

import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import ParameterGrid

from foldwise import __version__
from foldwise._nested.outer_scores import FamilyScore, OuterScorer
from foldwise._search.own_metric import own_metric
from foldwise._search.routing import search_in
from foldwise._splitters import choose_splitter, is_fold_count
from foldwise._utils.text import counted, joined
from foldwise._utils.typing import Estimator, Params
from foldwise.sharing.spec import all_estimators_in, library_name

if TYPE_CHECKING:
    from foldwise._nested.run import NestedRun

_SOURCES = {
    "Bayle et al. 2020": "Bayle, Bayle, Janson and Mackey (2020). Cross-validation confidence "
    "intervals for test error. Advances in Neural Information Processing Systems 33.",
    "Caruana et al. 2004": "Caruana, Niculescu-Mizil, Crew and Ksikes (2004). Ensemble selection "
    "from libraries of models. Proceedings of the 21st International Conference on Machine "
    "Learning.",
    "Holm 1979": "Holm (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6, 65-70.",
    "LeDell et al. 2015": "LeDell, Petersen and van der Laan (2015). Computationally efficient "
    "confidence intervals for cross-validated area under the ROC curve estimates. Electronic "
    "Journal of Statistics 9, 1583-1607.",
    "Nadeau and Bengio 2003": "Nadeau and Bengio (2003). Inference for the generalization error. "
    "Machine Learning 52, 239-281.",
    "Pedregosa et al. 2011": "Pedregosa et al. (2011). Scikit-learn: machine learning in Python. "
    "Journal of Machine Learning Research 12, 2825-2830.",
    "Varma and Simon 2006": "Varma and Simon (2006). Bias in error estimation when using "
    "cross-validation for model selection. BMC Bioinformatics 7, 91.",
}
_COMPARED = (
    "All models were scored on the same splits. Pairs were compared by a paired t-test with the "
    "same kind of variance, and p-values were adjusted by Holm's method (Holm 1979), separately "
    "among the models and against the baseline. The best model's expected score was lowered by an "
    "estimate of the bias of selecting it."
)


@dataclass(frozen=True)
class Design:
    """The sentences about one family's run, written when it ended."""

    splits: str
    model: str
    scores: str
    libraries: Mapping[str, str]


def describe_design(
    run: "NestedRun",
    family: Estimator,
    scores: Mapping[str, tuple[OuterScorer, FamilyScore]],
    model: str = "",
) -> Design:
    """Describe how a family was scored. `model` replaces the description of the estimator."""
    names = {library_name(type(part))[0] for part in all_estimators_in(family)}
    libraries = {"Python": platform.python_version(), "foldwise": __version__}
    libraries |= {"NumPy": np.__version__, "scikit-learn": sklearn.__version__}
    for name in sorted(names - {"sklearn", "foldwise"}):
        if version := getattr(sys.modules.get(name), "__version__", None):
            libraries[name] = version
    described = " ".join(_describe_scores(run, scores))
    return Design(
        _describe_splits(run), model or _describe_model(run, family), described, libraries
    )


def describe_blend(names: Sequence[str]) -> str:
    """Describe the blend of these families."""
    return (
        f"a weighted mean of {joined(list(map(repr, names)))}, by greedy ensemble selection "
        "(Caruana et al. 2004) on out-of-fold predictions. Each test set's weights were chosen "
        "without its rows."
    )


def describe_flat_choice(estimator: Estimator, candidates: Sequence[Params]) -> str:
    """Describe a family whose candidates were all run on the outer folds."""
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    space = {name: list({repr(c[name]): c[name] for c in candidates}.values()) for name in names}
    return (
        f"{_written(estimator)}, with {counted(len(candidates), 'candidate')} from "
        f"{_written_space(space)}. Each test set was predicted by the candidate that scored best "
        "on the test sets among its training rows, with no inner cross-validation."
    )


def write_methods(designs: Mapping[str, Design], compared: bool) -> str:
    """Return the paragraph for one family or, the winner first, for a comparison; then sources."""
    first = next(iter(designs.values()))
    subjects = {name: f"Model {name!r}" if compared else "The model" for name in designs}
    models = [f"{subjects[name]} was {design.model}" for name, design in designs.items()]
    libraries = {k: v for design in designs.values() for k, v in design.libraries.items()}
    versions = [f"{name} {version}" for name, version in libraries.items()]
    software = f"The software was {joined(versions)} (for scikit-learn, Pedregosa et al. 2011)."
    text = " ".join([first.splits, *models, first.scores, *[_COMPARED] * compared, software])
    return "\n".join([text, "", *(full for short, full in _SOURCES.items() if short in text)])


def _describe_splits(run: "NestedRun") -> str:
    splits, arguments = run.outer_scorer.outer_splits, run.arguments
    rows = counted(splits.n_rows, "row")
    rows += "" if splits.groups is None else f" in {counted(int(splits.groups.max()) + 1, 'group')}"
    drawn = run.outer_splits
    if is_fold_count(arguments.cv):
        n_repeats = len(drawn.repeats())
        kind = f"{len(drawn.splits) // n_repeats}-fold cross-validation"
        kind = kind if len(drawn.splits) > 1 else "one hold-out of a fifth of the rows"
        kind += ", stratified by class" * (run.outer_scorer.labels is not None)
        seed = arguments.random_state
        kind += f", shuffled with seed {seed}" if isinstance(seed, int) else ", shuffled"
        kind += f", repeated {n_repeats} times" * (n_repeats > 1)
    else:
        source = _written(arguments.cv) if hasattr(arguments.cv, "split") else "a fixed list"
        kind = f"{counted(len(drawn.splits), 'split')} from {source}"
    sentences = [f"Performance was estimated on {rows} by {kind}."]
    if splits.groups is not None:
        sentences.append("No group had rows in both training and test.")
    if splits.gap is not None:
        sentences.append(f"Test rows followed training rows, after a gap of {splits.gap}.")
    if run.outer_scorer.cut_short:
        sentences.append(f"A time limit ended the run after {len(splits.splits)} of the splits.")
    if "sample_weight" in run.data.score_params:
        sentences.append("Rows were weighted in scoring, and in fitting where the model allows it.")
    return " ".join(sentences)


def _describe_model(run: "NestedRun", family: Any) -> str:
    search = search_in(family)
    if search is None:
        return f"{_written(family)}, fitted anew on each training set."
    space = getattr(search, "param_grid", None)
    size = len(ParameterGrid(space)) if space is not None else getattr(search, "n_iter", None)
    space = _written_space(search.param_distributions if space is None else space)
    splitter = choose_splitter(
        search.cv, run.data.y, is_classifier(family), run.outer_splits.groups
    )
    metric = own_metric(family)
    steps = "" if search is family else f" after {_written(family[:-1])},"
    return (
        f"{_written(search.estimator)},{steps} tuned anew within each training set (nested "
        f"cross-validation; Varma and Simon 2006) by {type(search).__name__} over "
        f"{counted(size, 'candidate') + ' from ' if size else ''}{space}, with inner splits from "
        f"{_written(splitter)}{f' and {metric.name} as the criterion' if metric else ''}."
    )


def _describe_scores(
    run: "NestedRun", scores: Mapping[str, tuple[OuterScorer, FamilyScore]]
) -> Iterator[str]:
    if run.positive is not None:
        yield f"The positive class was {run.positive!r}."
    pooled = [k for k, (scorer, one) in scores.items() if one.influence and scorer.pools_folds]
    if pooled:
        repeats = ", and averaged over the repeats" * (
            len(run.outer_scorer.outer_splits.passes) > 1
        )
        yield f"We computed {joined(pooled)} on the pooled out-of-fold predictions{repeats}."
    if any(scores[name][0].ranks_within_folds for name in pooled):
        yield "For average precision, each fold's scores were first replaced by their ranks."
    if averaged := [name for name in scores if name not in pooled]:
        yield f"We computed {joined(averaged)} on each test set, and averaged over them."
    unit = "row" if run.outer_splits.groups is None else "group"
    if by_unit := [name for name, (_, one) in scores.items() if one.influence]:
        yield (
            f"The 95% intervals of {joined(by_unit)} use each {unit}'s influence on the score "
            "(Bayle et al. 2020; LeDell et al. 2015), widened for the variation of the fitted "
            "models by foldwise's heuristic, which is calibrated by simulation."
        )
    if by_fold := [name for name in scores if name not in by_unit]:
        yield (
            f"The 95% intervals of {joined(by_fold)} are corrected resampled t intervals (Nadeau "
            "and Bengio 2003), in which repeats do not count as further folds."
        )


def _written(value: Any) -> str:
    """Return an estimator or a splitter as code, on one line and in full."""
    with config_context(print_changed_only=True):
        text = value.__repr__(N_CHAR_MAX=10**5) if isinstance(value, BaseEstimator) else repr(value)
    return " ".join(text.split())


def _written_space(space: Any) -> str:
    def values(given: Any) -> str:
        if hasattr(given, "dist"):
            arguments = [*map(repr, given.args), *(f"{k}={v!r}" for k, v in given.kwds.items())]
            return f"{given.dist.name}({', '.join(arguments)})"
        return _written(given.tolist() if hasattr(given, "tolist") else given)

    grids = [space] if isinstance(space, Mapping) else space
    return " or ".join(
        f"{{{', '.join(f'{name}: {values(given)}' for name, given in grid.items())}}}"
        for grid in grids
    )
