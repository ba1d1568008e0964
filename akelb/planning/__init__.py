"""Pure planning: wanted and observed in, the next step out."""
