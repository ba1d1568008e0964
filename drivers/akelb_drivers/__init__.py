"""Drivers for the systems that akelb talks to."""
