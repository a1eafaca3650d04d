"""The certificate that the API shows: the lab's own, or one from the head's authority."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crosswarp_agent.access import certificates
from crosswarp_agent.access.private import kept_privately, write_privately
from crosswarp_jobs.errors import InputError

FOLDER = "tls"


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    authority: Path | None = None
    """What clients have to be given, where the head has signed for itself."""
    name: str | None = None
    """What clients have to call the head, where the certificate is the lab's and may have no address."""


def given(certificate: Path | None, key: Path | None) -> Identity:
    if certificate is None or key is None:
        raise InputError("--tls-cert and --tls-key go together. Give both, or only --tls for a certificate of our own.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        wrong = "they must be a PEM certificate and its key, with no password"
        why = wrong if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"--tls-cert {certificate} and --tls-key {key}: {why}.") from None
    return Identity(certificate.absolute(), key.absolute(), name=certificates.first_name(certificate.read_bytes()))


def self_signed(home: Path, names: Sequence[str]) -> Identity:
    """The authority lasts, and the certificate is new at each start, so it follows the host's addresses."""
    (folder := home / FOLDER).mkdir(mode=0o700, exist_ok=True)
    authority = kept_privately(path := folder / "authority.key", lambda: certificates.new_authority("head"))
    try:
        (public := folder / "ca.pem").write_text(certificates.certificate_of(authority))
        key, certificate = certificates.issue(authority, [*certificates.own_names(), *names])
    except UnicodeError:
        raise InputError(f"--tls-name: one of {', '.join(names)} is not a host name or an address.") from None
    except ValueError:
        raise InputError(f"{path} is damaged. Restore it, or delete it and hand out the new ca.pem.") from None
    return Identity(
        write_privately(folder / "head.pem", certificate), write_privately(folder / "head.key", key), public
    )
