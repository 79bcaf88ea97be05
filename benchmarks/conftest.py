from pathlib import Path

import pytest

from benchmarks.inputs import Inputs


def pytest_addoption(parser):
    parser.addoption("--journals", type=int, default=1_000_000, help="the size of the inputs")
    parser.addoption(
        "--data", type=Path, default=Path("out/benchmarks"), help="where inputs are kept"
    )


@pytest.fixture(scope="session")
def inputs(request):
    return Inputs(request.config.getoption("--data"), request.config.getoption("--journals"))
