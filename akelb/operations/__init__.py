"""What the operator's commands do. They share the controller's planner, and print nothing."""
