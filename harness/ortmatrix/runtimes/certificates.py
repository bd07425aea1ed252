"""The certificate authorities that pip would trust, in one file that uv and requests can read."""

import os
import ssl
import sys
from pathlib import Path

import certifi

_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def needs_bundle(from_pip: str | None) -> bool:
    """Whether the installers should be given the bundle, in place of their own authorities.

    It lacks those of the macOS Keychain, which Python cannot list and uv can use.
    """
    is_named = from_pip or any(map(os.environ.get, _VARIABLES))
    return sys.platform != "darwin" or bool(is_named)


def write_bundle(path: Path, from_pip: str | None) -> Path:
    """Write the public authorities, the system's, and those that the user's settings name."""
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    folder = ssl.get_default_verify_paths().capath
    named = [certifi.where(), folder, from_pip, *map(os.environ.get, _VARIABLES)]
    places = (Path(name).expanduser() for name in named if name)
    files = (file for one in places for file in (one.glob("*.0") if one.is_dir() else [one]))
    texts = [file.read_bytes() for file in files if os.access(file, os.R_OK)]
    path.write_bytes(
        b"\n".join([*texts, *(ssl.DER_cert_to_PEM_cert(one).encode() for one in system)])
    )
    return path
