from scripts.pages import update

if __name__ == "__main__":
    update("docs/performance.md", "benchmarks", "scripts/benchmark")
