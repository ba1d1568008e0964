"""What `akelb status` shows, worked out from the device's records and this cluster's objects. No I/O."""

from akelb.overview.building import Local, Selection, build
from akelb.overview.values import Overview

__all__ = ["Local", "Overview", "Selection", "build"]
