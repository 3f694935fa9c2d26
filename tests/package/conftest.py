import pytest

from support import coaching
from support.other_releases import affect_release, coach_release
from support.releases import release_rows, write_release


@pytest.fixture
def data(hub, tmp_path):
    """The data that most stored fixtures were run on, on the stand-in Hub."""
    folder = write_release(tmp_path / "data", release_rows()[:4])
    affect_release(folder, seconds=(1.0,))
    hub.serve("lab/voices", coaching.add_claims(coach_release(folder, tmp_path / "extra")))
    return "lab/voices"
