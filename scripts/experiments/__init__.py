"""The papers' experiments. Each module writes a section of docs/reproduction.md."""
