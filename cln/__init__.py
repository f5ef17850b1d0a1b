"""Fast, dependable training of small networks that obey what you know."""
