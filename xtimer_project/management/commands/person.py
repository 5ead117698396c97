from argparse import ArgumentParser
from typing import Any

from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from timers.store.accounts import directory, people
from timers.store.accounts.people import Role
from xtimer_project import startup
from xtimer_project.management.commands.app import BY, name, secret_in


def _line(user: User) -> str:
    apps = ", ".join(sorted(app.name for app in user.xtimer_apps.all())) or "no app"
    role = people.role_of(user)
    facts = [role or "no role", "every app" if role is Role.SUPERUSER else apps]
    return "  ".join([user.username, *facts, *["disabled"] * (not user.is_active)])


def _set(username: str, options: dict[str, Any]) -> User:
    user = User.objects.filter(username=username).first() or User(username=username)
    password, before = options["password"], (user.pk and people.role_of(user))
    if not (role := options["role"] or before):
        raise CommandError(f"'{username}' needs a --role.")
    if not user.pk and password is None:
        raise CommandError(f"'{username}' is new, and needs a --password-file.")
    had_apps, was_active = set(user.xtimer_apps.all()) if user.pk else set(), user.is_active
    apps = had_apps if options["apps"] is None else set(map(directory.listed, options["apps"]))
    # Setting the same password again would end the person's sessions.
    if is_new_password := password is not None and not user.check_password(password):
        password_validation.validate_password(password, user)
        user.set_password(password)
    if options["active"] is not None:
        user.is_active = options["active"]
    user.clean_fields()
    if is_new_password or (role, apps, user.is_active) != (before, had_apps, was_active):
        people.save(user, Role(role), sorted(apps, key=str), BY, is_new_password)
    return user


class Command(startup.Command):
    help = "Say who may log in to the console, in which role, and for which apps."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        setting = actions.add_parser("set", help="create or change a person; what is left out stays")
        setting.add_argument("username", type=str.strip)
        setting.add_argument("--role", type=str.lower, choices=[role.value for role in Role])
        setting.add_argument(
            "--apps", nargs="*", action="extend", type=name, metavar="APP", help="all apps that they may see"
        )
        setting.add_argument(
            "--password-file", dest="password", type=secret_in, metavar="FILE", help="- is standard input"
        )
        login = setting.add_mutually_exclusive_group()
        login.add_argument("--enable", dest="active", action="store_const", const=True)
        login.add_argument("--disable", dest="active", action="store_const", const=False)
        actions.add_parser("list", help="print the people, with their roles and apps")

    def handle(self, action: str, **options: Any) -> str:
        if action == "list":
            return "\n".join(map(_line, User.objects.order_by("username"))) or "Nobody may log in."
        try:
            return _line(_set(options["username"], options))
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
