"""This package has the programs that Moses' ``mert-moses.pl`` calls from its ``--mertdir``."""
