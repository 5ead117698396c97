from argparse import ArgumentParser
from typing import Any

from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from timers.models import App
from timers.store.accounts import directory, people
from timers.store.accounts.people import Grants, Role
from xtimer_project import startup
from xtimer_project.management.commands.app import BY, name, secret_in


def _names(apps: set[App]) -> str:
    return ", ".join(sorted(map(str, apps))) or "no app"


def _line(user: User) -> str:
    role, apps, viewed = people.grants_of(user)
    facts = [role or "no role", "every app" if role is Role.SUPERUSER else _names(apps)]
    if viewed and role is not Role.SUPERUSER:
        facts += [Role.VIEWER, _names(viewed)]
    return "  ".join([user.username, *facts, *["disabled"] * (not user.is_active)])


def _grants(had: Grants, options: dict[str, Any]) -> Grants:
    """An app that one option names leaves the list of the other, if that was left out."""
    role = Role(options["role"]) if options["role"] else had.role
    apps, viewed = (set(map(directory.listed, options[key] or ())) for key in ("apps", "viewer_of"))
    if options["apps"] is None:
        apps = had.apps - viewed
    if options["viewer_of"] is None:
        viewed = had.viewed - apps
    return Grants(role, apps | viewed, set()) if role is Role.VIEWER else Grants(role, apps, viewed)


def _set(username: str, options: dict[str, Any]) -> User:
    user = User.objects.filter(username=username).first() or User(username=username)
    password, had, was_active = options["password"], people.grants_of(user), user.is_active
    role, apps, viewed = grants = _grants(had, options)
    if user.pk and people.is_provided(user.username):
        if grants != had or password is not None:
            raise CommandError(f"'{username}' has roles and a password at the provider: change them there.")
    elif not role:
        raise CommandError(f"'{username}' needs a --role.")
    elif not user.pk and password is None:
        raise CommandError(f"'{username}' is new, and needs a --password-file.")
    # Setting the same password again would end the person's sessions.
    if is_new_password := password is not None and not user.check_password(password):
        password_validation.validate_password(password, user)
        user.set_password(password)
    if options["active"] is not None:
        user.is_active = options["active"]
    if not user.pk:
        user.clean_fields()
    if is_new_password or (grants, user.is_active) != (had, was_active):
        people.save(user, role, apps, BY, is_new_password, viewed)
    return user


class Command(startup.Command):
    help = "Say who may log in to the console, in which role, and for which apps."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        setting = actions.add_parser("set", help="create or change a person; what is left out stays")
        setting.add_argument("username", type=str.strip)
        setting.add_argument("--role", type=str.lower, choices=[role.value for role in Role])
        listed: dict[str, Any] = {"nargs": "*", "action": "extend", "type": name, "metavar": "APP"}
        setting.add_argument("--apps", **listed, help="all apps in which they have that role")
        setting.add_argument("--viewer-of", **listed, help="all further apps, which they may only see")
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
