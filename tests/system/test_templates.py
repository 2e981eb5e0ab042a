from tests.support.member import APPROVES, proposes


def test_a_later_run_compiles_no_template_again(make_member):
    member = make_member(proposes(), APPROVES)

    def compiled_by_a_run():
        assert "would open a pull request" in member("run", "code", "--dry-run", expect=0).stdout
        return {file: file.stat().st_mtime_ns for file in (member.state / "compiled-templates").iterdir()}

    first = compiled_by_a_run()

    assert first and compiled_by_a_run() == first
    assert (member.state / "compiled-templates").stat().st_mode & 0o777 == 0o700
