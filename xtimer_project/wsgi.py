import io
import os
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "xtimer_project.settings")
_django = get_wsgi_application()
# Import the views now, and not while the first request waits.
_ = get_resolver().url_patterns


def application(environ: Any, start_response: Any) -> Iterable[bytes]:
    # Django takes a chunked body for an empty one. One byte past the limit is enough to refuse it.
    if not environ.get("CONTENT_LENGTH") and environ["REQUEST_METHOD"] in ("POST", "PUT", "PATCH"):
        body = environ["wsgi.input"].read(settings.MAX_REQUEST_BYTES + 1)
        environ.update({"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))})
    return _django(environ, start_response)
