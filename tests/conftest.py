import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _default_store_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUTHSET_STORE", str(tmp_path / "default-store"))


def pytest_sessionfinish(session):
    """In CI everything that a test needs is there, so a skip is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("\nskipped tests fail in CI", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
