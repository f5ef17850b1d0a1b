"""Choosing, training and judging the networks of one fit. Predicting needs nothing from here."""
