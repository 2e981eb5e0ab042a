"""The certificates with which the proxy answers for a registry, and the authorities that the runner trusts."""

import ipaddress
import secrets
import ssl
import tempfile
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from touchstone.core.errors import TouchstoneError
from touchstone.system import process

_PEM = serialization.Encoding.PEM
_OWN_AUTHORITIES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


def trusted() -> bytes:
    """The system's authorities and the operator's own, as one PEM file."""
    named = process.inherited(*_OWN_AUTHORITIES)
    system = [ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES]
    files = {Path(file).resolve() for file in named.values() if file}
    if not named.get("SSL_CERT_FILE"):
        files.update([Path(file).resolve() for file in system if file and Path(file).is_file()][:1])
    try:
        return b"".join(file.read_bytes() + b"\n" for file in sorted(files) if not file.is_dir())
    except OSError as error:
        message = f"cannot read {error.filename}: {error.strerror}; correct {' or '.join(named)}"
        raise TouchstoneError("network-misconfigured", message) from None


def verifying(authorities: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_default_verify_paths()
    if authorities:
        context.load_verify_locations(cadata=authorities.decode("ascii", errors="ignore"))
    return context


def issue(hosts: Collection[str]) -> tuple[bytes, ssl.SSLContext]:
    """A new authority's certificate, and a server's context for `hosts`. The authority's key is not kept."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = (
        _certificate("Touchstone", authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .sign(authority_key, hashes.SHA256())
    )
    server = (
        _certificate("Touchstone's registry proxy", key)
        .add_extension(x509.SubjectAlternativeName([_name(host) for host in hosts]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    # `ssl` loads a key only from a file, so it is encrypted there.
    context, password = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), secrets.token_hex(32).encode()
    encryption = serialization.BestAvailableEncryption(password)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(server.public_bytes(_PEM) + key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption))
        context.load_cert_chain(file.name, password=password)
    return authority.public_bytes(_PEM), context


def _certificate(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Touchstone")]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
