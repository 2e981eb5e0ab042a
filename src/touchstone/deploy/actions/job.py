"""The workflow job that this process runs in: its folders, its checkout, and the bundles that it reads and writes."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.config.gates import targets_of
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.run_state import Admission
from touchstone.deploy.actions import workflow
from touchstone.deploy.actions.bundle import Bundle, Manifest, refused
from touchstone.deploy.actions.workflow import JobName
from touchstone.state.backup import make_backup, restore_backup
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.state.setbacks import WAKE_SETBACKS, of_wakes
from touchstone.system import folders
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import read_secret

STATE_FILE = "state.sealed"
# Holds the repository's name when the state was saved, as artifacts outlive a rename.
NAME_FILE = "repository"


@dataclass
class ActionsJob:
    name: JobName
    repository: Repository
    folder: Path
    run: str
    is_last: bool = True
    """Whether no job of this run follows."""

    @classmethod
    def open(cls, job: JobName, config: Path | None) -> "ActionsJob":
        names = ("GITHUB_REPOSITORY", "GITHUB_RUN_ID", workflow.FOLDER_VARIABLE)
        if missing := [name for name in names if not os.environ.get(name)]:
            raise UsageError("not-hosted", f"{missing[0]} is not set; only the generated workflow runs this command")
        slug, run, folder = (os.environ[name] for name in names)
        # The workflow's runs never overlap, so each may take back the lease of one that died.
        state = StateFolder(Path(folder, "state").resolve(), runner="github-actions")
        repository = replace(open_repository(config), state=state)
        if slug.casefold() != repository.name.casefold():
            raise TouchstoneError(
                "other-repository", f"this is {slug}, but forge.slug is {repository.name}; correct it"
            )
        return cls(job, repository, Path(folder), run)

    def refuse_secrets(self, *, allowed: list[str]) -> None:
        settings = self.repository.settings
        every = {name for job in workflow.JOBS for name in workflow.secrets_of(job, settings)}
        if held := sorted(name for name in every - set(allowed) if read_secret(name)):
            fix = "run `touchstone actions init`, and commit the workflow"
            raise TouchstoneError("secret-misplaced", f"this step of {self.name} must not be given {held[0]}; {fix}")

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.create(self.repository.state.mirror)

    @cached_property
    def head(self) -> str:
        """The commit that the workflow runs on. It is fetched from the checkout into the mirror, with no token."""
        head = self.mirror.fetch(Remote(str(self.repository.checkout)), "HEAD", "refs/touchstone/checkout", tags=True)
        assert head
        return head

    @property
    def attestation_file(self) -> Path:
        return self.folder / "attestation.json"

    @property
    def install_error_file(self) -> Path:
        return self.folder / "install-failed.json"

    def attestation(self) -> str:
        targets = targets_of(self.repository.settings)
        installed = sorted(folder.name for folder in self.repository.state.installed.glob("*"))
        return json.dumps(
            {
                "head": self.head,
                "configuration": self._configuration,
                "targets": sorted(targets),
                "installed": installed,
            }
        )

    def check_attestation(self) -> None:
        """Raise unless the install step ran on the same inputs. If not, this step would install, holding secrets."""
        file = self.attestation_file
        if not file.exists() or file.read_text() != self.attestation():
            message = (
                "the install step did not attest this head, configuration, targets and lockfiles; rerun the workflow"
            )
            raise TouchstoneError("environment-unattested", message)

    def receive(self) -> tuple[JobName, Bundle] | None:
        """The bundle of the latest earlier job that left one, with its state and objects put in place."""
        order = list(workflow.JOBS)
        for sender in reversed(order[: order.index(self.name)]):
            if (file := self.folder / "in" / f"{sender}.sealed").is_file():
                bundle = Bundle.opened(file.read_bytes(), self._binding(sender), file.name)
                self.restore(bundle)
                return sender, self._with_rules_unpacked(bundle)
        return None

    def restore(self, bundle: Bundle, name: str | None = None) -> None:
        restore_backup(self.repository.state, name or self.repository.name, bundle.state)
        if bundle.manifest.setbacks:
            folders.write_privately(self.repository.state.setbacks, WAKE_SETBACKS.dump_json(bundle.manifest.setbacks))
        if bundle.objects and self.head:
            self.mirror.unpack(bundle.objects)

    def write_bundle(self, bundle: Bundle) -> None:
        self._write(bundle, self.folder / "out" / f"{self.name}.sealed", self._binding(self.name))

    def save_state(self) -> None:
        """Write the state for the next run of the workflow."""
        file = self.folder / workflow.state_folder(self.name) / STATE_FILE
        self._write(Bundle(Manifest(), b""), file, self.state_binding(self.repository.name, self.run))
        file.with_name(NAME_FILE).write_text(self.repository.name)

    def _write(self, bundle: Bundle, file: Path, binding: str) -> None:
        state = make_backup(self.repository.state, self.repository.name)
        manifest = bundle.manifest.model_copy(update={"setbacks": of_wakes(self.repository.state.setbacks)})
        file.parent.mkdir(exist_ok=True)
        # Written atomically, as the file is uploaded even if the job is cancelled now.
        folders.write_privately(file, replace(bundle, manifest=manifest, state=state).sealed(binding))

    def state_binding(self, name: str, run: str) -> str:
        """What a saved state is bound to: its run, so that an old one is refused, but not the configuration."""
        return f"state {name.casefold()} {run}"

    def set_outputs(self, **outputs: bool | str) -> None:
        self.is_last = self.name == "prepare" and not any(outputs[job] for job in ("analysis", "verify", "publish"))
        with Path(os.environ.get("GITHUB_OUTPUT", os.devnull)).open("a") as file:
            file.writelines(f"{name}={str(value).lower()}\n" for name, value in outputs.items())

    def _binding(self, sender: JobName) -> str:
        """What a bundle is bound to. It includes the attempt, so rerunning an old job cannot restore old state."""
        run = f"{self.run}.{os.environ.get('GITHUB_RUN_ATTEMPT', '1')}"
        return f"{sender} {self.repository.name.casefold()} {run} {self.head} {self._configuration}"

    @cached_property
    def _configuration(self) -> str:
        return hashlib.sha256(self.repository.settings.model_dump_json().encode()).hexdigest()

    def _with_rules_unpacked(self, bundle: Bundle) -> Bundle:
        attempt = bundle.manifest.attempt
        admission = attempt.admission if attempt else None
        if attempt and admission and admission.harness and admission.harness.folder:
            harness, here = admission.harness, self.folder.resolve() / "rules"
            bundle.write_rules(here)
            entrypoint = here / Path(harness.entrypoint).relative_to(str(harness.folder))
            moved = harness.model_copy(update={"folder": str(here), "entrypoint": str(entrypoint)})
            attempt.admission = admission.model_copy(update={"harness": moved})
        return bundle


def rules_of(admission: Admission | None) -> dict[str, bytes]:
    folder = Path(admission.harness.folder) if admission and admission.harness and admission.harness.folder else None
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()} if folder else {}


def nothing_received(job: JobName) -> TouchstoneError:
    return refused(f"the bundle for {job}", "no earlier job left one that it may use")
