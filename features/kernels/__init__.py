"""Kernels are Python functions that Numba compiles once. They are then loaded without Numba.

``@kernel`` marks a function that Python calls; ``@jit`` marks one that only kernels call.
Both follow these rules:

- Arguments are C-contiguous arrays (record arrays too), integers, floats, booleans, `Lanes`
  and named tuples of these. A kernel returns an integer, a float or nothing.
- The fields of a named tuple that comes from Python are read by name, and not by position.
- They define no functions inside themselves, and use no comprehensions.
- They allocate nothing and raise nothing: callers pass scratch arrays and read a status.
- Indices are not checked, and negative ones do not count from the end.
  ``LEVERET_BOUNDSCHECK=1`` turns a bad index into an `IndexError`.
- They run without the GIL, so threads overlap them.
"""

from features.kernels.calling import Array, Bindings, Fixed, Kernel, jit, kernel

__all__ = ["Array", "Bindings", "Fixed", "Kernel", "jit", "kernel"]
