"""Ingress VMs as OpenStack Heat stacks."""

from akelb_drivers.heat.driver import HeatStacks

__all__ = ["HeatStacks"]
