import sys

from cohort.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
