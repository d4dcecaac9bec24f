"""A model for each of many strengths of the penalty."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy import pandas

from ..data.rows import Description
from ..kernels.simd import Array
from ..model.options.fields import is_amount
from . import storage
from .fit_result import FitResult


@dataclass(repr=False, eq=False)
class PathResult(storage.Model):
    """What `fit_path` returns.

    Attributes
    ----------
    alphas : ndarray
        Falling.
    coef : ndarray
        Shape (alphas, p), or (alphas, k, p) for k targets or for more than two classes.
    intercept : ndarray
    feature_names : list of str
    classes : ndarray or None
    best_alpha : float or None
        With `cv`, the alpha of the least held-out loss.
    alpha_1se : float or None
        With `cv`, the largest alpha whose held-out loss is within one standard error of the least.
    """

    kind = "path"

    alphas: Array
    parameters: Array  # (alphas, k, p + 1), the intercept last
    objectives: Array
    losses: Array  # (alphas, targets), without the penalty
    converged: Array
    cv_loss: Array | None
    cv_std_err: Array | None
    first: FitResult  # at alphas[0]; the others differ from it only in what is above
    refit: Callable[[float, int], FitResult] | None = None  # of an alpha and its nearest place; never saved

    @property
    def description(self) -> Description:
        return self.first.description

    @property
    def feature_names(self) -> list[str]:
        return self.first.feature_names

    @property
    def classes(self) -> Array | None:
        return self.first.classes

    @property
    def _lines(self) -> Array:
        return self.parameters[:, 0] if self.first.coef.ndim == 1 else self.parameters

    @property
    def coef(self) -> Array:
        return self._lines[..., :-1]

    @property
    def intercept(self) -> Array:
        return self._lines[..., -1]

    @property
    def best_alpha(self) -> float | None:
        return None if self.cv_loss is None else float(self.alphas[np.nanargmin(self.cv_loss)])

    @property
    def alpha_1se(self) -> float | None:
        if self.cv_loss is None or self.cv_std_err is None:
            return None
        best = np.nanargmin(self.cv_loss)
        return float(self.alphas[np.argmax(self.cv_loss <= self.cv_loss[best] + np.nan_to_num(self.cv_std_err[best]))])

    def at(self, alpha: float) -> FitResult:
        """The model at this alpha.

        One that is not among `alphas` is fitted, never interpolated. That needs the data, which a loaded path lacks.
        """
        if alpha is None:
            raise ValueError("alpha must be a number; best_alpha and alpha_1se are None unless fit_path is given cv")
        if not is_amount(alpha):
            raise ValueError(f"alpha must be a finite number, zero or more, not {alpha!r:.60}")
        k = int(np.abs(self.alphas - alpha).argmin())
        nearest = float(self.alphas[k])
        if abs(nearest - alpha) <= 1e-12 * alpha:
            objective, converged = float(self.objectives[k]), bool(self.converged[k])
            return self.first.at_point(
                self.parameters[k].copy(), objective, self.losses[k].tolist(), converged, nearest
            )
        if self.refit is None:
            raise ValueError(
                f"alpha={alpha!r} is not on this path, whose data is not at hand; the nearest is {nearest!r}, "
                "or use fit(X, y, alpha=...)"
            )
        return self.refit(float(alpha), k)

    def columns(self) -> dict[str, Array]:
        """Those of `summary`, and its index."""
        columns = {
            "alpha": self.alphas,
            "n_nonzero": np.count_nonzero(self.parameters[..., :-1], axis=(1, 2)),
            "objective": self.objectives,
            "converged": self.converged,
        }
        if self.cv_loss is None or self.cv_std_err is None:
            return columns
        return columns | {"cv_loss": self.cv_loss, "cv_std_err": self.cv_std_err}

    def summary(self) -> pandas.DataFrame:
        """By alpha: ``n_nonzero``, ``objective``, ``converged`` and, with `cv`, ``cv_loss`` and ``cv_std_err``."""
        return pandas.DataFrame(self.columns()).set_index("alpha")

    def __repr__(self) -> str:
        parts = [
            self.first.loss,
            f"{self.description.p:,} columns",
            f"{len(self.alphas):,} alphas from {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}",
        ]
        if self.cv_loss is not None:
            parts.append(f"best {self.best_alpha:.4g}")
        if not self.converged.all():
            parts.append(f"{np.count_nonzero(~self.converged):,} not converged")
        return f"<PathResult: {', '.join(parts)}>"
