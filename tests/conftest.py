import os

import jax
import pytest
from hypothesis import settings

import jaxinfo as ji
from tests.support import TRIP_LAYOUT, TRIP_MODEL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _share_compiled_code(request):
    """Compiling is most of the suite's time, so its workers and its runs share the results."""
    if cache := getattr(request.config, "cache", None):
        for name, value in [
            ("jax_compilation_cache_dir", str(cache.mkdir("jax"))),
            ("jax_persistent_cache_min_compile_time_secs", 0.05),
        ]:
            jax.config.update(name, value)
            os.environ[name.upper()] = str(value)  # for notebooks and other child processes


@pytest.fixture
def trips():
    return ji.datasets.travel_mode()


@pytest.fixture(scope="session")
def trip_fit():
    return ji.fit_logit(TRIP_MODEL, ji.datasets.travel_mode(), **TRIP_LAYOUT)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
