from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from probe import ask
from urls import urlpatterns

settings.configure(
    ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"], MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"]
)
urlpatterns.append(path("probe", lambda request: HttpResponse(ask(request.GET.dict()))))
application = get_wsgi_application()
