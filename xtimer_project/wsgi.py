import os
import re
from collections.abc import Iterable
from typing import Any

from django.core.wsgi import get_wsgi_application
from django.http import request
from django.urls import get_resolver
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "xtimer_project.settings")
_django = get_wsgi_application()
# Import the views now, and not while the first request waits.
_ = get_resolver().url_patterns
# Containers have names such as shop_xtimer_1, which Django refuses whatever ALLOWED_HOSTS says.
request.host_validation_re = re.compile(request.host_validation_re.pattern.replace("a-z0-9", "a-z0-9_"))
# These need the settings, and so cannot be imported above.
_api = import_string("timers.api.handler.ApiHandler")()
import_string("timers.process.freeze_loaded_objects")()


def application(environ: Any, start_response: Any) -> Iterable[bytes]:
    handler = _api if environ["PATH_INFO"].startswith("/api/v1/") else _django
    return handler(environ, start_response)
