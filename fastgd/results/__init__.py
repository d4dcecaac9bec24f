"""Fitted models: prediction, inference and storage."""
