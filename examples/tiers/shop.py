"""A Django shop with two planted faults: a row lock that is held over a slow call, and an N+1."""

import os
import time

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path

DATABASE = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "postgres", "CONN_MAX_AGE": None}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": DATABASE | {"HOST": os.getcwd()}})
application = get_wsgi_application()


class Stock(models.Model):  # type: ignore[misc]
    n = models.IntegerField()

    class Meta:
        app_label = "shop"
        db_table = "stock"


def buy(request: HttpRequest, item: int) -> HttpResponse:
    Stock.objects.filter(id=item).update(n=models.F("n") - 1)
    return HttpResponse("bought")


def list_orders(request: HttpRequest) -> HttpResponse:
    return JsonResponse([Stock.objects.get(id=item).n for item in range(1, 201)], safe=False)


def call_supplier() -> None:
    time.sleep(0.5)


def restock(request: HttpRequest) -> HttpResponse:
    with transaction.atomic():
        Stock.objects.update(n=100)
        call_supplier()
    return HttpResponse("restocked")


urlpatterns = [path("items/<int:item>", buy), path("orders", list_orders), path("restock", restock)]
