"""The viewer's language and zone, kept in the browser."""

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import translation
from django.utils.translation import gettext_lazy as _

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_viewers
from timers.admin.forms import Form, zone_field
from timers.admin.language import translated
from timers.admin.middleware import CHOSEN_ZONE

YEAR_SECONDS = 365 * 24 * 3600


class PreferencesForm(Form):
    shows_stored_values = False

    language = forms.ChoiceField(label=_("Language"), choices=settings.LANGUAGES)
    zone = zone_field(_("Left empty, it is the browser's."), "Asia/Shanghai")
    back = forms.CharField(widget=forms.HiddenInput, required=False)

    def clean_zone(self) -> str:
        try:
            return self.cleaned_data["zone"] and timing.find_zone(self.cleaned_data["zone"]).key
        except timing.TimingError as error:
            raise forms.ValidationError(translated(error)) from None


@for_viewers
def edit(request: HttpRequest, access: Access) -> HttpResponse:
    initial = {"language": translation.get_language(), "zone": request.COOKIES.get(CHOSEN_ZONE)}
    form = PreferencesForm(request.POST or None, initial={**initial, "back": request.GET.get("back")})
    if not form.is_valid():
        return pages.show(request, "form", _("Language and time zone"), form=form, editable=True)
    response = pages.back(request, "admin:index")
    for cookie, field in ((settings.LANGUAGE_COOKIE_NAME, "language"), (CHOSEN_ZONE, "zone")):
        response.set_cookie(cookie, form.cleaned_data[field], YEAR_SECONDS, samesite="Lax")
    return response
