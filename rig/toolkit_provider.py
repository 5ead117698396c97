"""Django OAuth Toolkit as an OpenID Connect provider: `python -m rig.toolkit_provider PORT SECRET PASSWORD`.

A test sets its people at /person, and at /tokens how its answers are to be spoiled.
"""

import json
import sys
from typing import Any
from wsgiref.simple_server import make_server

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import include, path
from jwcrypto import jwk, jwt

from rig.process import HOST

PORT, SECRET, PASSWORD = sys.argv[1:]
KEY = jwk.JWK.generate(kty="RSA", size=2048)
FORM = """<form method="post" action="{{ request.get_full_path }}">
{% csrf_token %}{{ form }}<button type="submit">Log in</button></form>"""
APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "oauth2_provider"]

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=[HOST],
    ROOT_URLCONF="__main__",
    INSTALLED_APPS=APPS,
    MIGRATION_MODULES={name.rpartition(".")[2]: None for name in APPS},
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "context_processors": ["django.template.context_processors.request"],
                "loaders": [("django.template.loaders.locmem.Loader", {"login": FORM})],
            },
        }
    ],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    # Cookies know no ports, so these must not be xtimer's.
    SESSION_COOKIE_NAME="provider",
    CSRF_COOKIE_NAME="provider-csrf",
    LOGIN_URL="/login",
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": KEY.export_to_pem(private_key=True, password=None).decode(),
        "SCOPES": {scope: scope for scope in ("openid", "profile", "groups")},
        "PKCE_REQUIRED": True,
        "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
    },
)
application = get_wsgi_application()

# These need the settings.
from django.contrib.auth.models import Group, User  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


class Validator(OAuth2Validator):
    oidc_claim_scope = {**OAuth2Validator.oidc_claim_scope, "groups": "groups"}

    def get_additional_claims(self, request: Any) -> dict[str, Any]:
        groups = [group.name for group in request.user.groups.all()]
        return {"preferred_username": request.user.username, "groups": groups}


from django.contrib.auth.views import LoginView  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.views import TokenView  # noqa: E402

spoiled: dict[str, Any] = {}


def person(request: HttpRequest) -> HttpResponse:
    given = json.loads(request.body)
    user, is_new = User.objects.update_or_create(
        username=given["name"], defaults={"is_active": given["enabled"]}
    )
    if is_new:
        user.set_password(PASSWORD)
        user.save()
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in given["groups"]])
    if not user.is_active:  # the toolkit leaves this to the site
        user.oauth2_provider_refreshtoken.all().delete()  # type: ignore[attr-defined]
    return HttpResponse()


def forget(request: HttpRequest, name: str) -> HttpResponse:
    User.objects.filter(username=name).delete()
    return HttpResponse()


def client(request: HttpRequest) -> HttpResponse:
    Application.objects.create(
        client_id="xtimer",
        client_secret=SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        skip_authorization=True,
        redirect_uris=request.body.decode(),
    )
    return HttpResponse()


def tokens(request: HttpRequest) -> HttpResponse:
    spoiled.clear()
    spoiled.update(json.loads(request.body))
    return HttpResponse()


def token(request: HttpRequest) -> HttpResponse:
    response = TokenView.as_view()(request)
    if not spoiled or response.status_code != 200:
        return response
    answer = json.loads(response.content)
    real = jwt.JWT(jwt=answer["id_token"], key=KEY)
    claims = json.loads(real.claims) | spoiled.get("claims", {})
    made = jwt.JWT(real.header, {name: value for name, value in claims.items() if value is not None})
    made.make_signed_token(jwk.JWK.generate(kty="RSA", size=2048) if spoiled.get("forged") else KEY)
    answer["id_token"] = made.serialize()
    return JsonResponse({name: value for name, value in answer.items() if name != spoiled.get("without")})


urlpatterns = [
    *(path(view.__name__, view) for view in (person, client, tokens)),
    path("forget/<name>", forget),
    path("login", LoginView.as_view(template_name="login")),
    path("o/token/", token),
    path("o/", include("oauth2_provider.urls")),
]
call_command("migrate", run_syncdb=True, verbosity=0)
make_server(HOST, int(PORT), application).serve_forever()
