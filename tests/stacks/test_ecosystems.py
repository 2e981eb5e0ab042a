import pkgutil

from touchstone.core.catalog import ECOSYSTEMS, PACKAGE_MANAGERS
from touchstone.pipeline.prepare.managers import MANAGERS
from touchstone.stacks import ecosystems


def test_the_catalog_lists_every_ecosystem_module():
    modules = {module.name for module in pkgutil.iter_modules(ecosystems.__path__)}
    assert {name.partition("_")[0] for name in modules} == set(ECOSYSTEMS)


def test_every_package_manager_has_an_installer():
    assert set(PACKAGE_MANAGERS) <= set(MANAGERS)
