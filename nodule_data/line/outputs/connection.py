"""An output's address, password and certificates."""

import os
import ssl
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from nodule_data.line.line_file import OutputSetup
from nodule_data.system.findings import NoduleError

TIMEOUT_S = 10.0  # for a receiver's answer


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    query: str

    def __str__(self) -> str:
        """Without the query, which may hold a secret."""
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}{self.path}"


def address_of(setup: OutputSetup, ports: Mapping[str, int]) -> Address:
    """`ports` has the usual port of each scheme. The first scheme is the default."""
    try:
        parts = urlsplit(setup.address if "://" in setup.address else f"{next(iter(ports))}://{setup.address}")
        if parts.hostname and parts.scheme in ports:
            return Address(parts.scheme, parts.hostname, parts.port or ports[parts.scheme], parts.path, parts.query)
    except ValueError:
        pass
    raise NoduleError(f"The line file's `{setup.kind}` is not an address. Give it as {' or '.join(ports)}://HOST:PORT.")


def password_of(setup: OutputSetup) -> str | None:
    if setup.password_env and not os.environ.get(setup.password_env):
        # Not named, in case the password itself was written there.
        raise NoduleError(f"The environment variable in `password_env` of the {setup.kind} output is not set.")
    return os.environ[setup.password_env] if setup.password_env else None


def tls_context(setup: OutputSetup, purpose: ssl.Purpose = ssl.Purpose.SERVER_AUTH) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=setup.ca)
        if setup.certificate:
            context.load_cert_chain(setup.certificate, setup.key, password="")
    except OSError as error:
        files = ", ".join(filter(None, (setup.ca, setup.certificate, setup.key)))
        raise NoduleError(f"{files}: cannot be used for TLS ({error}). Give PEM files with no password.") from error
    if setup.ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_tls(setup: OutputSetup, address: Address) -> ssl.SSLContext | None:
    if address.scheme.endswith("s"):
        return tls_context(setup)
    if setup.ca or setup.certificate:
        raise NoduleError(f"{address}: would not be encrypted. For TLS, start the address with {address.scheme}s://")
    return None
