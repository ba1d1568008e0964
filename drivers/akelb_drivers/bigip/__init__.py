"""The F5 BIG-IP driver, over iControl REST."""

from akelb_drivers.bigip.connection import Environment
from akelb_drivers.bigip.driver import BigIP

__all__ = ["BigIP", "Environment"]
