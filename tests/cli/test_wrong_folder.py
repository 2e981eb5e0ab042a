import pytest


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["inbox"], "use `touchstone fleet inbox`"),
        (["backup", "state.zip"], "`docker compose exec SERVICE`"),
        (["status", "--config", "absent.toml"], "correct --config"),
    ],
)
def test_a_repositorys_command_in_a_fleets_folder_says_what_to_type(touchstone, tmp_path, words, advice):
    (tmp_path / "touchstone-project.toml").touch()

    refusal = touchstone(*words, cwd=tmp_path, expect=78).stderr

    assert advice in refusal and "touchstone init" not in refusal


def test_doctor_in_a_fleets_folder_points_to_the_fleets_doctor(touchstone, tmp_path):
    (tmp_path / "touchstone-project.toml").touch()

    [check] = touchstone("doctor", "--json", cwd=tmp_path, expect=1).json()["checks"]

    assert check["repair"] == "use `touchstone fleet doctor`"
    assert "touchstone init" in touchstone("doctor", expect=1).stdout
