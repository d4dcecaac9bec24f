import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def outside():
    """The folder of other people's data sets, which the project does not hold."""
    if not os.environ.get("FASTGD_TEST_DATA"):
        pytest.skip("FASTGD_TEST_DATA does not name the folder with nist/ and csv/")
    return Path(os.environ["FASTGD_TEST_DATA"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)
