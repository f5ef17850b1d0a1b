"""Compiled maths over patterns: arrays in, arrays out. Nothing here checks its input."""
