import pytest

from akelb_mocks.heat import Heat
from akelb_mocks.heat.launcher import install
from akelb_mocks.tools import ToolError
from tests.support import missing


@pytest.fixture(scope="session")
def heat(tmp_path_factory):
    """Real Heat, shared: a test keeps its stacks apart by a cluster UID or a class name of its own."""
    try:
        install()
    except ToolError as error:
        missing(str(error))
    with Heat(tmp_path_factory.mktemp("heat")) as server:
        yield server
