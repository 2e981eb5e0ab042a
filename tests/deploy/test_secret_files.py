import pytest

from touchstone.core.errors import ConfigError
from touchstone.deploy import secret_files


@pytest.fixture
def saved(tmp_path):
    def save(content, mode=0o600):
        file = tmp_path / "app.env"
        file.write_bytes(content)
        file.chmod(mode)
        return file

    return save


@pytest.mark.parametrize(
    "content",
    [
        b"KEY=a$b#c\\d=\nBLANK=\n",
        b"\xef\xbb\xbfKEY=a$b#c\\d= \r\n\r\n# a note\r\n",
        b"export KEY = 'a$b#c\\d='",
        b'KEY="a$b#c\\d="  # a note\nKEY=\n',
    ],
)
def test_a_file_as_people_type_it_gives_the_same_value(saved, content):
    assert secret_files.read(saved(content)) == {"KEY": "a$b#c\\d="}


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [
        (b"KEY=hunter22", 0o640, "chmod 600"),
        (b"\nhunter22", 0o600, ":2: write NAME=value"),
        (b'KEY="hunter22', 0o600, "close any quote"),
        (b'KEY= "hunter22', 0o600, "close any quote"),
        ("KEY=\u201chunter22\u201d".encode(), 0o600, ":1: this has a curly quote"),
        (b"KEY=hunter22 # mine", 0o600, "may be a comment"),
        (b"KEY=-----BEGIN PRIVATE KEY-----\nhunter22", 0o600, "base64"),
        ("KEY=hunter22".encode("utf-16"), 0o600, "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_without_being_quoted(saved, content, mode, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        secret_files.read(saved(content, mode))
    assert "hunter22" not in str(refusal.value)


def test_an_app_stands_in_for_the_token(saved):
    assert secret_files.lacking(saved(b"TOUCHSTONE_APP_ID=7"), ["GH_TOKEN"]) == ["TOUCHSTONE_APP_PRIVATE_KEY"]
