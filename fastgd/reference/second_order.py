"""Newton's method and least squares by the textbook."""

import numpy as np

from .losses import Array
from .problem import Problem, soft_threshold


def newton(problem: Problem, theta: Array, iterations: int) -> Array:
    """Minimise the quadratic model, then halve the step until the objective falls."""
    for _ in range(iterations):
        gradient, hessian, target = problem.gradient(theta).ravel(), problem.hessian(theta), theta.flatten()
        if problem.has_kinks:  # coordinate descent
            l1 = problem.for_each_parameter(problem.l1, theta)
            lower = problem.for_each_parameter(problem.lower, theta, -np.inf)
            upper = problem.for_each_parameter(problem.upper, theta, np.inf)
            for j in np.tile(np.flatnonzero(hessian.diagonal()), 200):
                slope = gradient[j] + hessian[j] @ (target - theta.ravel())
                moved = soft_threshold(target[j] - slope / hessian[j, j], l1[j] / hessian[j, j])
                target[j] = min(max(moved, lower[j]), upper[j])
        else:
            scale = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
            target -= scale * np.linalg.lstsq(hessian * scale * scale[:, None], scale * gradient, rcond=1e-14)[0]
        if problem.loss == "log_loss" and theta.shape[1] > 1:  # what is common to all classes changes nothing
            intercepts = target[-theta.shape[1] :]
            intercepts -= intercepts.mean()
        step, before = target.reshape(theta.shape) - theta, problem.objective(theta)
        with np.errstate(all="ignore"):
            while not problem.objective(theta + step) <= before * (1 + 1e-14):
                step /= 2
        theta = theta + step
    return theta


def least_squares(problem: Problem) -> Array:
    """Centre, weigh, append a row for each penalised coefficient, and take the shortest solution."""
    X, (n, p) = problem.X, problem.X.shape
    Y = problem.Y if problem.offset is None else problem.Y - problem.offset
    x_mean, y_mean = (np.average(part, axis=0, weights=problem.weights) * problem.fit_intercept for part in (X, Y))
    roots = np.sqrt((np.ones(n) if problem.weights is None else problem.weights) / n)[:, None]
    A = np.vstack([roots * (X - x_mean), np.sqrt(problem.l2) * np.eye(p)])
    w = np.linalg.lstsq(A, np.vstack([roots * (Y - y_mean), np.zeros((p, Y.shape[1]))]), rcond=1e-14)[0]
    return np.vstack([w, y_mean - x_mean @ w])
