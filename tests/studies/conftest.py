import pytest

from cln.studies import run_study
from tests.studies.support import STUDY


@pytest.fixture(scope="session")
def study_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="session")
def unbroken(study_file):
    """The results of `study_file`, run in one go in this process."""
    path = study_file.with_name("unbroken.h5")
    run_study(study_file, path, jobs=1, progress=False)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs.h5"
