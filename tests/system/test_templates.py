def test_a_cache_that_cannot_be_used_changes_nothing(touchstone, tmp_path):
    (tmp_path / "a-file").touch()

    first, again, uncached = (
        touchstone("config", "schema", "--markdown", env={"XDG_CACHE_HOME": str(tmp_path / cache)}, expect=0).stdout
        for cache in ("cache", "cache", "a-file")
    )

    assert first == again == uncached
    assert len(list((tmp_path / "cache/touchstone/templates").iterdir())) == 1
