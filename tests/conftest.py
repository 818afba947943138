import os
from functools import cache

import pytest
from fake_server import FakeServer
from hypothesis import settings

import fsra
from fsra.data import download
from fsra.errors import DataUnavailable
from fsra.judging.published import download_logs
from fsra.llm.providers import PROVIDERS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's cache, figures or keys."""
    monkeypatch.setenv("FSRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FSRA_FIGURES", str(tmp_path / "figures"))
    monkeypatch.setenv("FSRA_ENV_FILE", str(tmp_path / ".env"))
    for name in ("OPENAI_BASE_URL", *(provider.key_variable for provider in PROVIDERS.values())):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr("fsra.llm.endpoint.FIRST_PAUSE", 0.001)


@pytest.fixture
def file(tmp_path):
    def write(text, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running


@pytest.fixture
def live(server):
    """Makes a lab on the sample that calls the loopback server."""
    return lambda models="fake", study="sample", **options: fsra.Lab(
        study, models, base_url=server.url, **options
    )


@pytest.fixture
def ask(live):
    """Runs one day of an agent, with changes to the model's profile."""

    def ask(strategy="news_only", **settings):
        return live(settings=settings).run(strategy, regimes="reasoning").one()

    return ask


@pytest.fixture
def remembering(server):
    """The same, with that server's embeddings for the memory agent."""
    return lambda form="text", study="sample", **options: fsra.Lab(
        study, "fake", base_url=server.url, settings={"embedder": "other", "form": form}, **options
    )


@pytest.fixture(scope="session")
def sample():
    return fsra.load_study("sample").market("SYN")


@cache
def _paper_data_problem():
    # Tests never reach GitHub: they use the mirror, or what `fsra data download` has fetched.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSRA_DATA_MIRROR", os.environ.get("FSRA_DATA_MIRROR") or os.devnull)
        try:
            for name in ("fsra", "cryptotrade", "investorbench"):
                fsra.load_study(name).download()
            download_logs()
        except DataUnavailable as error:
            return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("paper_data") and (problem := _paper_data_problem()):
        if os.environ.get("FSRA_REQUIRE_DATA"):
            pytest.fail(problem)
        pytest.skip("The papers' data is not here. Run `fsra data download`.")
