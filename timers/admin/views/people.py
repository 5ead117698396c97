"""Who may log in, in which role, and for which apps."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import password_validation, update_session_auth_hash
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_superusers
from timers.admin.forms import Form, apps_field
from timers.store.accounts import people
from timers.store.accounts.people import Role

ROLES = {Role.VIEWER: _("Viewer"), Role.OPERATOR: _("Operator"), Role.SUPERUSER: _("Superuser")}


class PersonForm(Form, forms.ModelForm):
    new_password = forms.CharField(
        label=_("Password"), strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )
    role = forms.TypedChoiceField(
        label=_("Role"),
        help_text=_(
            "A viewer reads their apps, and an operator changes them. A superuser may do everything."
        ),
        choices=list(ROLES.items()),
        coerce=Role,
    )
    apps = apps_field(_("Apps"))
    viewed = apps_field(_("Also a viewer of"))
    is_active = forms.BooleanField(label=_("May log in"), required=False)

    class Meta:
        model = User
        fields = ["username", "new_password", "role", "apps", "viewed", "is_active"]

    def __init__(self, user: User, is_self: bool, data: Any) -> None:
        super().__init__(data, instance=user)
        if user.pk:
            role, apps, viewed = people.grants_of(user)
            self.initial.update(role=role, apps=list(apps), viewed=list(viewed))
            self.unshown["new_password"] = user.password
            self.fields["new_password"].required = False
            self.fields["new_password"].help_text = _("Left empty, it stays.")
        # So that the last superuser cannot lock everyone out.
        self.fields["role"].disabled = self.fields["is_active"].disabled = is_self

    def clean_username(self) -> str:
        name = self.cleaned_data["username"]
        if name != self.initial.get("username") and (other := people.namesake(name, self.instance)):
            raise forms.ValidationError(_("There is a person named “%s” already.") % other)
        return name

    def clean_new_password(self) -> str:
        if password := self.cleaned_data["new_password"]:
            password_validation.validate_password(password, User(username=self.data.get("username", "")))
        return password

    def store(self, request: HttpRequest, by: str) -> None:
        user, given = self.instance, self.cleaned_data
        if password := given["new_password"]:
            user.set_password(password)
        people.save(user, given["role"], given["apps"], by, bool(password), given["viewed"])
        if password and user == request.user:
            update_session_auth_hash(request, user)


class ProvidedPersonForm(Form):
    is_active = forms.BooleanField(
        label=_("May log in"),
        help_text=_("Their roles come from their groups at the provider."),
        required=False,
    )

    def __init__(self, user: User, is_self: bool, data: Any) -> None:
        super().__init__(data, initial={"is_active": user.is_active})
        self.user, self.fields["is_active"].disabled = user, is_self

    def store(self, request: HttpRequest, by: str) -> None:
        self.user.is_active = self.cleaned_data["is_active"]
        role, apps, viewed = people.grants_of(self.user)
        people.save(self.user, role, apps, by, False, viewed)


@for_superusers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    page = pages.oldest_first(
        request, User.objects.prefetch_related("groups", "xtimer_apps", "operated_apps")
    )
    locks = people.locks([user.username for user in page["rows"]])
    page["rows"] = [
        {
            "user": user,
            "role": role and ROLES[role],
            "apps": sorted(map(str, apps)),
            "viewed": sorted(map(str, viewed)),
            "last_login": user.last_login and timing.to_ms(user.last_login),
            "locked_from": locks.get(user.username),
        }
        for user in page["rows"]
        for role, apps, viewed in [people.grants_of(user)]
    ]
    return pages.show(request, "people", _("People"), **page)


@for_superusers
def edit(request: HttpRequest, access: Access, pk: int | None = None) -> HttpResponse:
    user = get_object_or_404(User, pk=pk) if pk else User()
    title, is_self = _("Person %s") % user.username if pk else _("New person"), user == request.user
    if pk and not is_self and "delete" in request.POST:
        warning = _("Remove this person? Their logins end, and the audit log keeps what they did.")
        pages.confirm(request, title, warning, [user])
        people.remove(user, access.name)
        messages.success(request, _("Deleted."))
        return redirect("admin:people")
    kind = ProvidedPersonForm if people.is_provided(user.username) else PersonForm
    form = kind(user, is_self, request.POST or None)
    if form.is_valid():
        with form.showing_refusals():
            form.store(request, access.name)
    if not form.is_valid():
        return pages.show(request, "form", title, form=form, editable=True, deletable=pk and not is_self)
    messages.success(request, _("Saved."))
    return redirect("admin:people")


@require_POST
@for_superusers
def unlock(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    people.unlock(get_object_or_404(User, pk=pk), access.name)
    messages.success(request, _("The lock is lifted."))
    return redirect("admin:people")
