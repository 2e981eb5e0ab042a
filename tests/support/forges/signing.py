"""Throwaway SSH keys, made by OpenSSH."""

import base64
import subprocess


def make_key(file, kind="ed25519", passphrase=""):
    size = ("-b", "2048") if kind == "rsa" else ()
    subprocess.run(["ssh-keygen", "-q", "-t", kind, *size, "-N", passphrase, "-C", "test", "-f", file], check=True)
    return file


def as_secret(key):
    return {"TOUCHSTONE_SIGNING_KEY": base64.b64encode(key.read_bytes()).decode()}
