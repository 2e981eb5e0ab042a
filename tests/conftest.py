from hypothesis import settings

pytest_plugins = ["tests.support.cli"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")
