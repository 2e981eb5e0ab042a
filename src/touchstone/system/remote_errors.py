"""Says whose fault a failed fetch or push is: the token's, the server's rules', the network's or this machine's."""

import re

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system.git import Remote, complaint
from touchstone.system.process import Completed

_RATE_LIMIT_SECONDS = 60
_REJECTED = re.compile(r"^ ! \[remote rejected\]|returned error: 413|HTTP 413|does not support --atomic", re.MULTILINE)
_SERVER_FAILED = re.compile(
    r"^ ! \[remote rejected\].*\((?:Internal Server Error|.*timed? ?out)\)|^remote: (?:error|fatal):.*No space left",
    re.MULTILINE,
)
_RATE_LIMITED = re.compile(r"(?:returned error:|HTTP) 429|^remote:.*rate limit", re.MULTILINE | re.IGNORECASE)
_DENIED = re.compile(
    r"Authentication failed|could not read (?:Username|Password)|(?:returned error:|HTTP) (?:40[134]|451)"
    r"|[Rr]epository (?:'.*' )?not found|does not appear to be a git repository|Permission denied \(|access denied"
)
_UNTRUSTED = re.compile(
    r"certificate (?:verification failed|problem|subject name|verify)|no alternative certificate"
    r"|error setting certificate|Problem with the SSL CA cert|Host key verification failed"
)
_LOCAL = re.compile(
    r"^(?:error|fatal): (?:.*(?:cannot lock ref|cannot update (?:the )?ref|insufficient permission for adding"
    r"|Read-only file system|Disk quota exceeded|Too many open files|Out of memory|: Permission denied$)"
    r"|(?:Unable to create|cannot fork|cannot run|cannot change to|not a git repository|unable to find remote helper"
    r"|bad object|src refspec|invalid refspec))",
    re.MULTILINE | re.IGNORECASE,
)


def remote_error(done: Completed, remote: Remote) -> TouchstoneError:
    said, cause, url = done.stderr.decode(errors="replace"), complaint(done), remote.url
    if done.timed_out or _SERVER_FAILED.search(said) or "corruption on the remote side" in said:
        return Transient("forge-unavailable", f"{url} failed to serve git: {cause}")
    # A hook may say anything, so a rejection is looked for first.
    if _REJECTED.search(said):
        return TouchstoneError("push-rejected", f"{url} rejected the push: {cause}")
    if _RATE_LIMITED.search(said):
        message = f"{url} limits how often git may ask ({cause})"
        return Transient("forge-rate-limited", message, retry_after=_RATE_LIMIT_SECONDS)
    if _DENIED.search(said):
        fix = f"check that {remote.credential_name} is current and may read and write the repository, and forge.slug"
        return TouchstoneError("forge-denied", f"git was refused by {url}; {fix} ({cause})")
    if _UNTRUSTED.search(said):
        fix = "renew it, or name its authority's file in GIT_SSL_CAINFO and SSL_CERT_FILE"
        return TouchstoneError("forge-untrusted", f"git does not trust the certificate of {url}; {fix} ({cause})")
    if _LOCAL.search(said):
        return TouchstoneError("git-failed", f"git failed on this machine, not at {url}: {cause}")
    return Transient("forge-unavailable", f"git could not reach {url}: {cause}")
