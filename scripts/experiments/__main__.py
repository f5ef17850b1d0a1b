from scripts.pages import update

if __name__ == "__main__":
    update("docs/reproduction.md", "experiments", "scripts/reproduce")
