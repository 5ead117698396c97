from django.urls import path

from monitoring import views

urlpatterns = [
    path("healthz", views.healthz),
    path("readyz", views.readyz),
    path("statusz", views.statusz),
    path("metrics", views.metrics),
]
