"""Certificates that a test makes for itself."""

import datetime
import ipaddress
import ssl
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

PEM = serialization.Encoding.PEM


@dataclass
class Pair:
    cert: str
    key: str
    der: bytes

    @property
    def files(self):
        return {"cert": self.cert, "key": self.key}

    def serving(self, alpn=(), client_ca=None):
        """A server's context. Its `names` are those that clients have asked for."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        context.set_alpn_protocols(alpn)
        context.names = []
        context.sni_callback = lambda sock, name, _: context.names.append(name)
        if client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(client_ca)
        return context


def alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """With a `parent` it is an intermediate, and what it issues comes with the chain."""

    def __init__(self, folder, parent=None):
        folder.mkdir()
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, folder.name)])
        own = (parent or self)._sign(self._name, self._key, x509.BasicConstraints(True, None), 1)
        self._chain = own.public_bytes(PEM) if parent else b""
        self.file = self._write("authority.pem", own.public_bytes(PEM))

    def issue(self, *names, subject=None, days=1, use_rsa=False):
        names = names or ("localhost", "127.0.0.1")
        key = rsa.generate_private_key(65537, 2048) if use_rsa else ec.generate_private_key(ec.SECP256R1())
        certificate = self._sign(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME,
                                                               subject or names[0])]),
                                 key, x509.SubjectAlternativeName(map(alternative_name, names)), days)
        secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        stem = f"{certificate.serial_number:x}"[:8]
        return Pair(self._write(f"{stem}.pem", certificate.public_bytes(PEM) + self._chain),
                    self._write(f"{stem}.key", secret), certificate.public_bytes(serialization.Encoding.DER))

    def trusting(self, alpn=(), pair=None, version=None):
        """A client's context, which shows `pair` when asked."""
        context = ssl.create_default_context(cafile=self.file)
        context.set_alpn_protocols(alpn)
        if pair:
            context.load_cert_chain(pair.cert, pair.key)
        if version:
            context.minimum_version = context.maximum_version = version
        return context

    def _sign(self, subject, key, extension, days):
        now, day = datetime.datetime.utcnow(), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number(),
                                          now - 7 * day, now + days * day)
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())

    def _write(self, name, content):
        (self._folder / name).write_bytes(content)
        return str(self._folder / name)
