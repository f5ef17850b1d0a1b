import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "cln", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("cln")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    if "CLN_DATA" not in os.environ:
        pytest.skip("CLN_DATA does not name a folder of public data")
    return Path(os.environ["CLN_DATA"])
