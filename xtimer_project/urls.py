from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView

urlpatterns = [
    path("api/v1/", include("timers.api.urls")),
    path("api/openapi.json", SpectacularJSONAPIView.as_view(), name="schema"),
    path("api/docs", SpectacularSwaggerView.as_view(url_name="schema"), name="api-docs"),
    path("api/docs/", RedirectView.as_view(pattern_name="api-docs")),
    *([path("admin/sso/", include("timers.admin.sso"))] if settings.OIDC else []),
    path("admin/", admin.site.urls),
    path("", include("monitoring.urls")),
    path("", RedirectView.as_view(url="/admin/")),
]
