"""The one training loop, its stop rules and its result."""
