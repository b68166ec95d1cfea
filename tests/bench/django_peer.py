"""Serves django-fingerprint-attendance on SQLite and waitress: `django_peer.py FOLDER PORT`.

Device approval and the rate limit are off, so that it stores all that it is sent.
"""

import sys

import django
import waitress
from cryptography.fernet import Fernet
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

settings.configure(
    SECRET_KEY="benchmark",
    ALLOWED_HOSTS=["127.0.0.1"],
    USE_TZ=True,
    TIME_ZONE="UTC",
    ROOT_URLCONF="fingerprint_attendance.urls",
    INSTALLED_APPS=[
        "django.contrib.auth",
        "django.contrib.contenttypes",
        "rest_framework",
        "fingerprint_attendance",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{sys.argv[1]}/peer"}},
    FINGERPRINT_ATTENDANCE={
        "TEMPLATE_ENCRYPTION_KEYS": [Fernet.generate_key().decode()],
        "ADMS_REQUIRE_DEVICE_APPROVAL": False,
        "ADMS_RATE_LIMIT": None,
    },
)
django.setup()
call_command("migrate", verbosity=0)
waitress.serve(get_wsgi_application(), host="127.0.0.1", port=int(sys.argv[2]), _quiet=True)
