import pytest

pytest.register_assert_rewrite("tests.support", "tests.world")

from tests.support import api_servers, clusters  # noqa: E402
from tests.world import world  # noqa: E402

__all__ = ["api_servers", "clusters", "world"]
