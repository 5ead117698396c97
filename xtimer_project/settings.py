"""Django's settings. What operators set is read from XTIMER_* variables: see docs/settings.md."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import rest_framework
from django.core.exceptions import ImproperlyConfigured

import callbacks
from callbacks.networks import Networks
from timers.timing import parse_duration
from xtimer_project import environment as env

DATA_DIR = Path(env.text("DATA_DIR", ".xtimer")).expanduser().resolve()
EMBEDDED = not env.text("DATABASE_URL")

if not EMBEDDED and not env.text("SECRET_KEY"):
    raise ImproperlyConfigured("Set XTIMER_SECRET_KEY to a long random text, the same in every process.")
SECRET_KEY = env.text("SECRET_KEY") or env.generated_secret(DATA_DIR / "secret_key")
SECRET_KEY_FALLBACKS = env.fallback_keys(env.text("SECRET_KEY_FALLBACKS"))

if EMBEDDED:
    _database = env.read(
        "DATA_DIR", lambda _: env.sqlite_database(DATA_DIR), "", "a folder that you can write"
    )
else:
    _database = env.read("DATABASE_URL", env.mysql_database, "", "mysql://user:password@host:port/name")
_further = env.by_name("DATABASES", env.mysql_database, "mysql://user:password@host:port/name")
if EMBEDDED and _further:
    raise ImproperlyConfigured(
        "XTIMER_DATABASES needs XTIMER_DATABASE_URL, which is the one named 'default'."
    )
DATABASES = {
    name: {**database, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    for name, database in {"default": _database, **_further}.items()
}
DATABASE_ROUTERS = ["timers.store.databases.Router"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

BROKER_URL = env.read(
    "BROKER_URL", env.broker_url, "memory://localhost/", "redis://, rediss:// or sentinel://…"
)
BROKER_TRANSPORT_OPTIONS = env.broker_transport_options(BROKER_URL)
BROKERS = {
    name: (url, env.broker_transport_options(url))
    for name, url in env.by_name("BROKERS", env.broker_url, "redis://host:port/0").items()
}
env.check_databases(DATABASES, BROKERS)

CALLBACK_NETWORKS = env.read(
    "CALLBACK_NETWORKS",
    Networks.parse,
    "public,private,loopback" if EMBEDDED else "public,private",
    "a list of the words public, private and loopback, and of ranges such as 10.1.0.0/16",
)
CALLBACK_CA_FILE = env.read("CALLBACK_CA_FILE", env.certificates, "", "a PEM file of CA certificates")
RETENTION = env.read(
    "RETENTION", lambda text: env.positive(parse_duration(text)), "7d", "a duration such as 7d"
)
LANE_CALLS = env.read("LANE_CALLS", lambda text: env.positive(int(text)), "256", "a whole number from 1")
SHUTDOWN_GRACE_SECONDS = env.read("SHUTDOWN_GRACE", parse_duration, "30s", "a duration such as 30s") / 1000
PUBLIC_URL = env.read("PUBLIC_URL", env.root_address, "", "where people open xtimer, such as https://host")
FLOWER_URL = env.read("FLOWER_URL", env.web_address, "", "where people open Flower, such as https://host")
FLOWER_PASSWORD = env.text("FLOWER_PASSWORD")
METRICS_TOKEN = env.text("METRICS_TOKEN")
ALERT_URLS = env.read("ALERT_URLS", env.alert_urls, "", "apprise URLs with spaces or commas between them")
LOG_FORMAT = env.one_of("LOG_FORMAT", "text", "json")
LOG_LEVEL = env.one_of("LOG_LEVEL", "info", "debug", "warning", "error").upper()
MAX_REQUEST_BYTES = 8 << 20

INSTALLED_APPS = [
    "xtimer_project",
    "monitoring",
    "timers",
    "timers.admin.apps.ConsoleConfig",
    "unfold.apps.BasicAppConfig",
    "timers.admin.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_celery_beat",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "timers.api.outage.OutageMiddleware",
    "timers.admin.middleware.Sessions",
    "timers.admin.middleware.LanguageAndZone",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "timers.admin.middleware.Authentication",
    "timers.admin.middleware.Messages",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "xtimer_project.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
# Served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
# These have catalogues, but are not Django apps.
LOCALE_PATHS = [Path(package.__path__[0], "locale") for package in (callbacks, rest_framework)]
LOGIN_URL, LOGIN_REDIRECT_URL = "admin:login", "admin:index"
UNFOLD = {
    "SITE_TITLE": "xtimer",
    "SITE_HEADER": "xtimer",
    "SITE_SYMBOL": "alarm",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "href": f"{STATIC_URL}console/icon.svg"}],
    "STYLES": [f"{STATIC_URL}console/console.css"],
    "SCRIPTS": [f"{STATIC_URL}console/console.js"],
    "SIDEBAR": {"navigation": "timers.admin.site.navigation"},
    "DASHBOARD_CALLBACK": "monitoring.dashboard.context",
}
# By name, because the console lies below monitoring and may not import it.
ALERT_ADDRESSES = "monitoring.alerts.addresses"

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword")
]
CSRF_FAILURE_VIEW = "timers.admin.logins.old_form"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
if OIDC := env.single_sign_on():
    AUTHENTICATION_BACKENDS.append("timers.admin.sso.Backend")
    MIDDLEWARE.append("timers.admin.sso.Confirming")
PROXIES = env.read(
    "PROXIES",
    int,
    "1" if PUBLIC_URL.startswith("https:") else "0",
    "how many proxies stand before the console",
)
# By name and address together, so that a stranger's guesses cannot lock an operator out of an incident.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT, AXES_COOLOFF_TIME = 5, timedelta(minutes=15)
AXES_CLIENT_IP_CALLABLE = "timers.admin.logins.client_address"
AXES_LOCKOUT_CALLABLE = "timers.admin.logins.locked_out"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False

# Services reach the API under any name, and nothing trusts the Host header.
ALLOWED_HOSTS = ["*"]
if PUBLIC_URL:
    CSRF_TRUSTED_ORIGINS = ["{0.scheme}://{0.netloc}".format(urlsplit(PUBLIC_URL))]
if PUBLIC_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Probes and services inside the network do not pass the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^api/v1/", r"^(healthz|readyz|statusz|metrics)$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

REST_FRAMEWORK: dict[str, object] = {
    "EXCEPTION_HANDLER": "drf_standardized_errors.handler.exception_handler",
    "DEFAULT_SCHEMA_CLASS": "timers.api.schema.AutoSchema",
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "UNAUTHENTICATED_USER": None,
}
DRF_STANDARDIZED_ERRORS = {"EXCEPTION_HANDLER_CLASS": "timers.api.errors.Handler"}
SPECTACULAR_SETTINGS = {
    "TITLE": "xtimer",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "POSTPROCESSING_HOOKS": [
        "timers.api.introduction.add",
        "timers.api.schema.add_target_types",
        "timers.api.generators.simplify",
    ],
    "SORT_OPERATIONS": False,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"()": "monitoring.logs.Text"}, "json": {"()": "monitoring.logs.Json"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT, "level": LOG_LEVEL}},
    # Libraries stay at warnings, because below that they log URLs and payloads.
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": LOG_LEVEL} for name in ("timers", "callbacks", "monitoring", "xtimer_project")},
        "django": {"handlers": [], "level": "ERROR"},
        "tornado.access": {"level": "CRITICAL"},
    },
}
