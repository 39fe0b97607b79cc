"""The losses of the stochastic solvers, rounded as in ``sklearn._loss`` and ``_sgd_fast``."""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.simd import Lanes, absolute, maximum, where
from foldwise.kernels._linear.sgd import (
    EPSILON_INSENSITIVE,
    HUBER,
    PERCEPTRON,
    SQUARED_ERROR,
    SQUARED_HINGE,
)


@inlined
def binomial_gradient(y: float, raw: float) -> float:
    """Return the derivative of the log loss of a label 0 or 1: ``cgradient_half_binomial``."""
    if raw > -37.0:
        odds_against = math.exp(-raw)
        return ((1.0 - y) - y * odds_against) / (1.0 + odds_against)
    return math.exp(raw) - y


@helper
def binomial_loss(y: float, raw: float) -> float:
    """Return that loss, as ``closs_half_binomial`` does."""
    softplus = raw
    if raw <= -37.0:
        softplus = math.exp(raw)
    elif raw <= -2.0:
        softplus = math.log1p(math.exp(raw))
    elif raw <= 18.0:
        softplus = math.log(1.0 + math.exp(raw))
    elif raw <= 33.3:
        softplus = raw + math.exp(-raw)
    return softplus - y * raw


@inlined
def margin_loss(loss: int, y: float, raw: Lanes) -> tuple[Lanes, Lanes]:
    """Return a classifier's loss for a label -1 or 1, and its derivative."""
    margin = raw * y
    shortfall = (0.0 if loss == PERCEPTRON else 1.0) - margin
    positive = maximum(shortfall, 0.0)
    if loss <= PERCEPTRON:
        return positive, where(shortfall >= 0.0, -y, 0.0)
    value, gradient = positive * positive, positive * (-2.0 * y)
    if loss == SQUARED_HINGE:
        return value, gradient
    is_near = margin >= -1.0  # The modified Huber loss is linear beyond.
    return where(is_near, value, margin * -4.0), where(is_near, gradient, -4.0 * y)


@inlined
def residual_loss(loss: int, epsilon: float, y: float, raw: Lanes) -> tuple[Lanes, Lanes]:
    """Return a regression loss, and its derivative."""
    residual = raw - y
    size, sign = absolute(residual), where(residual >= 0.0, 1.0, -1.0)
    if loss == SQUARED_ERROR:
        return residual * 0.5 * residual, residual
    if loss == HUBER:
        is_far = size > epsilon
        value = where(is_far, (size - 0.5 * epsilon) * epsilon, size * size * 0.5)
        return value, where(is_far, sign * epsilon, residual)
    excess = maximum(size - epsilon, 0.0)
    if loss == EPSILON_INSENSITIVE:
        return excess, where(size > epsilon, sign, 0.0)
    return excess * excess, sign * 2.0 * excess
