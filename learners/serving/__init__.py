"""``leveret --daemon``."""
