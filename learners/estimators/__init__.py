"""The learners as Python classes, over the same kernels as the command."""
