"""The `xtimer` command."""

import gc
import os
import sys

USAGE = """usage: xtimer COMMAND [--help]

  up                  everything on one machine
  migrate             create or upgrade the databases
  copy-to URL         copy a stopped installation into an empty MySQL database
  web, dispatch, work, beat, flower
                      one role of a cluster; any number of each may run
  status              the cluster at a glance; fails when timers cannot fire
  alive ROLE          a container's health check
  app                 create and move apps; manage their keys, secrets and caps
  broker              define the brokers that celery and queue targets use
  rekey               encrypt stored secrets with the current XTIMER_SECRET_KEY
  sanitize            make a restored copy of the database harmless
  person              say who may log in to the admin, and what they may do
  createsuperuser     add a superuser, asking for the password
  timers              list, show, pause, resume, run or delete an app's timers
  executions          list, show, tail or replay its executions
  audit               list who changed what in it
  holds               keep its calls from starting, list such holds, or release one
  apply, export       keep timers in a YAML file
  import              turn a crontab, or the jobs of Celery beat or XXL-JOB, into such a file
"""


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or arguments in (["-h"], ["--help"]):
        print(USAGE, end="")
        return
    if arguments[0] in ("apply", "export", "import"):  # clients of the API, which need no server settings
        from timerfiles import cli

        sys.exit(cli.main(arguments))
    if arguments[0] in ("timers", "executions", "audit", "holds"):  # so are these
        from xtimer_project.terminal import cli as terminal

        sys.exit(terminal.main(arguments))

    # Starting makes many objects and little garbage: this saves a fifth of its time.
    gc.set_threshold(50_000)

    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    from timers.errors import Refusal
    from timers.sealing import WrongSecretKey
    from xtimer_project.environment import setting_of

    os.environ["DJANGO_SETTINGS_MODULE"] = "xtimer_project.settings"
    try:
        django.setup()
        execute_from_command_line(["xtimer", *arguments])
    except (ImproperlyConfigured, Refusal, WrongSecretKey) as error:
        sys.exit(f"xtimer: {error}")
    except OperationalError as error:
        from timers.store import databases

        database, setting = (named(databases.blamed_for(error)) for named in (databases.in_words, setting_of))
        sys.exit(f"xtimer: the {database} cannot be used ({error.args[-1]}); check {setting}.")
