import subprocess
import sys

from tests.support.git import write_files
from touchstone.deploy.images.image import Image

LOAD = (
    "import touchstone, touchstone.toolchains.in_image; "
    "from touchstone.toolchains.sources import conda, npm, pypi; print(touchstone.__file__)"
)


def test_the_installer_loads_without_the_rest_of_the_package_and_holds_little_of_it(tmp_path):
    files = Image.of_installed_package([]).installer
    write_files(tmp_path, {path: content.decode() for path, content in files.items()})

    done = subprocess.run([sys.executable, "-c", LOAD], cwd=tmp_path / "installer", capture_output=True, text=True)

    assert done.stdout.startswith(str(tmp_path)), done.stderr
    # A change to any of these makes every fleet install its toolchains again.
    shared = {path.rpartition("/")[2] for path in files if "/toolchains/" not in path} - {"__init__.py"}
    assert shared <= {"container.py", "errors.py", "folders.py", "http.py", "limits.py", "process.py"}
