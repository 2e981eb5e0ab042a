import pkgutil

from touchstone import installers
from touchstone.core.catalog import ECOSYSTEMS
from touchstone.stacks import ecosystems


def test_the_catalog_lists_every_ecosystem_module():
    modules = {module.name for module in pkgutil.iter_modules(ecosystems.__path__)}
    assert {name.partition("_")[0] for name in modules} == set(ECOSYSTEMS)


def test_every_package_manager_has_an_installer():
    assert set(ECOSYSTEMS) <= {module.name for module in pkgutil.iter_modules(installers.__path__)}
