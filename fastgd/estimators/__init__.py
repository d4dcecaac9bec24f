"""scikit-learn estimators over `fit`."""
