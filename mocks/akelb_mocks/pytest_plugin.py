"""The `mock_bigip` fixture. pytest loads this wherever akelb is installed, so the mock is imported late."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .bigip import MockBigIP


@pytest.fixture
def mock_bigip(tmp_path_factory: pytest.TempPathFactory) -> Iterator[MockBigIP]:
    """A fresh mock BIG-IP, serving HTTPS on loopback."""
    try:
        from .bigip import MockBigIP
    except ModuleNotFoundError as error:
        pytest.fail(
            f'mock_bigip needs {error.name}: pip install ".[mock]" in akelb\'s checkout', pytrace=False
        )
    with MockBigIP(tmp_path_factory.mktemp("mock-bigip")) as mock:
        yield mock
