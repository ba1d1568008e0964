"""Real OpenStack Heat on loopback, with no cloud behind it."""

from akelb_mocks.heat.launcher import Heat

__all__ = ["Heat"]
