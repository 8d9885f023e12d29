"""The programs that Moses' ``mert-moses.pl`` calls, for its ``--mertdir``."""
