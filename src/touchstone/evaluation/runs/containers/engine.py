"""What freeze and run ask of Docker: images by their digests, manifests, and containers that are always removed."""

import io
import posixpath
import secrets
import tarfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound
from docker.utils import parse_repository_tag

from touchstone.evaluation.documents import MAX_BYTES, Document
from touchstone.evaluation.plans.schema import Manifest
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.fleet.operations.containers import connect_docker, explaining_docker

LABEL = "touchstone.eval"
MANIFEST = "/app/manifest.yaml"
Image = dict[str, Any]


def pin_images(names: Iterable[str]) -> dict[str, tuple[str, Manifest]]:
    """Each image's name with its digest, and the manifest in it."""
    docker, pinned = connect_docker().api, {}
    with explaining_docker():
        for name in dict.fromkeys(names):
            image = find_image(docker, name)
            pinned[name] = digest_of(name, image), _read_manifest(docker, name, image)
    return pinned


def find_image(docker: APIClient, name: str) -> Image:
    """It pulls an image only if this machine does not have it."""
    repository, version = parse_repository_tag(name)
    inspect: Callable[[str], Image] = docker.inspect_image
    try:
        for known_as in (name, name.partition("@")[2] or name):
            with suppress(NotFound):
                return inspect(known_as)
        for event in docker.pull(repository, version or "latest", stream=True, decode=True):
            if "error" in event:
                raise _no_image(name, event["error"])
        return inspect(name)
    except APIError as error:
        raise _no_image(name, error.explanation) from error


def digest_of(name: str, image: Image) -> str:
    """An image that has been in no registry has no digest but its id, which `find_image` also looks for."""
    return str(next(iter(image.get("RepoDigests") or ()), f"{parse_repository_tag(name)[0]}@{image['Id']}"))


@contextmanager
def container(docker: APIClient, image: Image, role: str, **settings: Any) -> Iterator[str]:
    """A container that has not started. It is removed afterwards, whatever happens."""
    name = f"touchstone-eval-{role}-{secrets.token_hex(6)}"

    def create() -> None:
        # The proxies in the user's Docker configuration may hold a password.
        docker.create_container(image["Id"], name=name, labels={LABEL: role}, use_config_proxy=False, **settings)

    def remove() -> None:
        with suppress(NotFound):
            docker.remove_container(name, v=True, force=True)

    try:
        _uninterrupted(create)
        yield name
    finally:
        _uninterrupted(remove)


def _uninterrupted(request: Callable[[], None]) -> None:
    """Docker goes on with a request whose sender was interrupted, so an interrupt has to wait for the answer."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(request).result()


def _read_manifest(docker: APIClient, name: str, image: Image) -> Manifest:
    place = f"{name}:{MANIFEST}"
    with container(docker, image, "manifest", entrypoint=["never-started"], network_disabled=True) as holder:
        try:
            chunks, found = docker.get_archive(holder, MANIFEST)
            if found["linkTarget"]:
                target = posixpath.join(posixpath.dirname(MANIFEST), found["linkTarget"])
                chunks, found = docker.get_archive(holder, target)
        except NotFound:
            message = "is missing; copy the pack's manifest there in its Dockerfile"
            raise Refused(Diagnostic("pack_manifest_missing", message, path=place)) from None
        # The bits above the permissions are set for anything but a regular file.
        if found["mode"] >> 24 or found["size"] > MAX_BYTES:
            raise Refused(Diagnostic("plan_error", f"is not a file of at most {MAX_BYTES >> 20} MiB", path=place))
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            file = archive.extractfile(archive.getmembers()[0])
            content = file.read() if file else b""
    return Document.of(content, place, "plan_error").parse(Manifest, "plan_error")


def _no_image(name: str, cause: str | None) -> Refused:
    message = f"Docker has no image {name}, and cannot pull it ({cause}); build it, load it, or log in to its registry"
    return Refused(Diagnostic("image_missing", message, subject=name))
