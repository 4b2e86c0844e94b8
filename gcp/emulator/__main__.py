import sys

from gcp.emulator.cli import main

if __name__ == "__main__":
    sys.exit(main(prog="python -m gcp.emulator"))
