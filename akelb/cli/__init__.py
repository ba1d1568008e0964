"""The command line: wires the core to the drivers."""
