"""Whom calls trust."""

import ssl

from django.conf import settings


def tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 would refuse a CA made by plain `openssl req -x509`, which curl trusts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # With TLS 1.3, a server that wants a certificate for some paths only can ask in no other way.
    context.post_handshake_auth = True
    if settings.CALLBACK_CA_FILE:
        context.load_verify_locations(settings.CALLBACK_CA_FILE)
    return context
