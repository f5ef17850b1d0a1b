"""cln timed beside its peers. Each module writes a section of docs/performance.md."""
