import pytest

from packshot.client.synthetic import encode, packshot


@pytest.fixture(scope="session")
def stocked_shop(open_shop, products, tmp_path_factory):
    """A client of a catalog of those products. Tests only read it."""
    with open_shop(tmp_path_factory.mktemp("stocked")) as client:
        assert not client.ingest(products).failures
        yield client


@pytest.fixture
def files(tmp_path):
    """Writes files under tmp_path: a tiny picture for None, or the given bytes."""

    def write(contents):
        for name, content in contents.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode(packshot(0, 32)) if content is None else content)
        return tmp_path

    return write
