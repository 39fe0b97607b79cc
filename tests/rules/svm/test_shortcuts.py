"""Each shortcut is really taken, and still gives scikit-learn's result."""

import re

import numba
import numpy as np
import pytest
from sklearn.svm import SVC, SVR

from foldwise._utils.threads import Cancelled, NestedThreadPool
from foldwise.kernels._entries import Entry
from foldwise.kernels._svm import rows, training, workspace
from foldwise.sharing.memory import MemoryBudget
from tests.support.svm import check, noisy_classes, solve


def test_a_row_of_the_kernel_matrix_is_computed_once_for_all_values_of_c():
    X, y = noisy_classes()
    (batch,) = check(SVC(), {"C": [0.1, 1, 10, 100], "gamma": [0.1, 1]}, X, y)
    assert batch.solution.rows_computed <= 2 * len(X)


def test_only_the_rows_that_are_used_are_computed():
    X, y = noisy_classes(600)
    (batch,) = check(SVC(kernel="linear"), {}, X + 8 * y[:, None], y)
    assert batch.solution.rows_computed < 30


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_few_entries_need_the_slow_formula(kernel):
    X, y = noisy_classes(400, 20)
    (batch,) = check(SVC(kernel=kernel), {}, X, y)
    assert batch.solution.entries_recomputed < 1e-3 * batch.solution.rows_computed * len(X)


def test_entries_lost_in_cancellation_are_recomputed():
    X, y = noisy_classes(200, 40)
    (batch,) = check(SVC(gamma=0.03), {}, X + 1e4, y)
    assert batch.solution.entries_recomputed > 0.5 * batch.solution.rows_computed * len(X)


@pytest.mark.parametrize("budget", [0, rows.GRAM_BYTES])
def test_wide_rows_share_their_inner_products_within_the_budget(monkeypatch, budget):
    monkeypatch.setattr(rows, "GRAM_BYTES", budget)
    (batch,) = check(SVC(), {"gamma": [0.001, 0.01]}, *noisy_classes(300, 400, 3))
    assert batch.problem.data.has_gram == bool(budget)


def test_a_solution_that_reached_no_bound_serves_every_larger_c():
    X, y = noisy_classes()
    (batch,) = check(SVC(gamma=2.0), {"C": [1e4, 0.1, 1e3, 1e5]}, X, y)
    assert batch.solution.outcomes["reused"].ravel().tolist() == [0, 0, 1, 1]


def test_ending_below_the_bound_is_not_enough_for_reuse():
    X, y = noisy_classes(40, seed=3)
    largest = np.abs(SVC(C=1e6, gamma=2.0).fit(X, y).dual_coef_).max()
    (batch,) = check(SVC(gamma=2.0), {"C": [1.001 * largest, 1e6]}, X, y)
    assert np.abs(batch.solution.coefficients[0]).max() < 1.001 * largest
    assert not batch.solution.outcomes["reused"].any()


def test_labels_come_from_estimates_unless_a_decision_is_near_zero():
    X, y = noisy_classes()
    (batch,) = solve(SVC(), {}, X, y)
    plain = SVC().fit(X, y)
    assert np.array_equal(batch.respond("predict", X)[0], plain.predict(X))
    assert batch.predictor.exact_passes == 0

    low, high = X[plain.predict(X) == 0][:30], X[plain.predict(X) == 1][:30]
    for _ in range(60):
        middle = (low + high) / 2
        above = plain.predict(middle)[:, None] == 1
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    edge = np.vstack([low, high])
    assert np.array_equal(batch.respond("predict", edge)[0], plain.predict(edge))
    assert batch.predictor.exact_passes > 0


@pytest.mark.parametrize("template", [SVC(C=100), SVR(C=30)])
@pytest.mark.parametrize("cache_bytes", [0, 10_000])
def test_rows_are_evicted_beyond_the_budget(monkeypatch, template, cache_bytes):
    monkeypatch.setattr(MemoryBudget, "cache_bytes", cache_bytes)
    monkeypatch.setattr(workspace, "GATHERED_BYTES", 0)
    monkeypatch.setattr("tests.support.svm.MEMO", {})
    X, y = noisy_classes()
    (batch,) = check(template, {}, X, y)
    assert batch.solution.rows_computed > 2 * len(X)


def test_batches_keep_to_their_budget(monkeypatch):
    monkeypatch.setattr(MemoryBudget, "batch_bytes", 2 * 8 * 130)
    assert len(check(SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, *noisy_classes())) == 3


def test_a_solve_pauses_and_resumes_anywhere(monkeypatch):
    monkeypatch.setattr(training, "WORK_BUDGET", 1)
    thread_pool, checks = NestedThreadPool(), []
    monkeypatch.setattr(thread_pool, "raise_if_cancelled", lambda: checks.append(1))
    (batch,) = check(SVR(), {"C": [1, 30]}, *noisy_classes(), thread_pool=thread_pool)
    assert len(checks) >= batch.solution.outcomes["iterations"].sum()


def test_an_endless_solve_can_be_cancelled(monkeypatch):
    monkeypatch.setattr(training, "WORK_BUDGET", 10**6)
    thread_pool, checks = NestedThreadPool(), []

    def cancel_later():
        checks.append(1)
        if len(checks) == 5:
            raise Cancelled

    monkeypatch.setattr(thread_pool, "raise_if_cancelled", cancel_later)
    with pytest.raises(Cancelled):
        solve(SVC(kernel="linear", C=1e12), {}, *noisy_classes(), thread_pool)


def test_both_inner_loops_compile_to_vector_instructions():
    from foldwise.kernels._compiler import _numba_type
    from foldwise.kernels._svm.compiled import solver

    @numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
    def step(variables):
        row_i, row_j = variables.gradient_bar, variables.reconstructed
        i, g_max = solver.update_gradient(variables, row_i, 1.0, row_j, 2.0)
        return solver.select_second(variables, i, g_max, row_i)

    step.compile((_numba_type(*Entry("", workspace.Variables).layouts),))
    (assembly,) = step.inspect_asm().values()
    assert re.search(r"divpd|fdiv(\.2d|\s+[vz])", assembly)
    assert not re.search(r"divsd|mulsd|fn?madd|fn?msub|fml[as]", assembly)
