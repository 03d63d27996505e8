"""Django, whose middleware takes an entry only with its cookie and its form's token. Entries go to entries.log."""

import secrets
import sys
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.urls import path

settings.configure(
    SECRET_KEY=secrets.token_hex(),
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    MIDDLEWARE=[
        "django.middleware.common.CommonMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
    ],
)


def form(request):
    request.session["has_seen_form"] = True
    field = f'<input type="hidden" name="csrfmiddlewaretoken" value="{get_token(request)}">'
    return HttpResponse("<p>Welcome to the guestbook.</p>\n" * 200 + f'<form action="/sign">{field}</form>\n')


def sign(request):
    if request.method != "POST" or not request.session.get("has_seen_form"):
        return HttpResponse(status=403)
    with Path("entries.log").open("a") as log:
        print(ascii(request.POST.get("entry")), file=log)
    return HttpResponse("Thank you.\n")


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


urlpatterns = [path("", form), path("sign", sign), path("about", lambda _: HttpResponse("A guestbook.\n"))]
make_server("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), handler_class=Quiet).serve_forever()
