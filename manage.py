#!/usr/bin/env python
from xtimer_project.cli import main

if __name__ == "__main__":
    main()
