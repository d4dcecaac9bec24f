"""Standard errors and fit statistics: `gather` takes what they need from the rows, and `record` holds it."""

from .record import Covariance, Inference

__all__ = ["Covariance", "Inference"]
