from tests.end_to_end.conftest import mock, start

__all__ = ["mock", "start"]
