from pathlib import Path

import pytest

from packshot.client import Client


@pytest.fixture(scope="session")
def shared_data():
    """The evaluation data beside the checkout. Tests that use it are skipped where it is missing."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no evaluation data in ../shared/data")
    return folder


@pytest.fixture(scope="session", params=["embedded"])
def open_shop(request):
    """Makes a client of a new catalog in a given folder, once for each way of running one."""
    return {"embedded": Client.open}[request.param]


@pytest.fixture
def shop(open_shop, tmp_path):
    """A client of a catalog that nothing has been added to."""
    with open_shop(tmp_path / "catalog") as client:
        yield client
