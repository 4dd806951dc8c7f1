"""Face models and the bundle that stores one."""
