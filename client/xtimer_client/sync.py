"""Sets a service's recurring timers, and removes those that it no longer declares."""

import argparse
import os
import sys
from importlib import import_module

from .errors import XtimerError
from .handlers import Handlers


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m xtimer_client.sync", description=__doc__)
    parser.add_argument("handlers", metavar="MODULE:NAME", help="such as shop.urls:timers")
    module, _, name = (given := parser.parse_args().handlers).partition(":")
    if "DJANGO_SETTINGS_MODULE" in os.environ:  # its models cannot be imported sooner
        import_module("django").setup()
    if not isinstance(handlers := getattr(import_module(module), name, None), Handlers):
        parser.error(f"{given} is no Handlers object. Give MODULE:NAME, such as shop.urls:timers.")
    try:
        for timer, outcome in handlers.sync().items():
            print(f"{timer}: {outcome}")
    except XtimerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
