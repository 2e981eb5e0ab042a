import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from touchstone.deploy.yaml_text import MERGE, Shared, dump

texts = st.text() | st.sampled_from(["null", "~", "No", "<<", "=", ".inf", "2027-01-01", "a: b", "*x", "- x", " x"])
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner)
)


@given(st.lists(values, max_size=3))
def test_what_is_written_reads_back_the_same(documents):
    assert list(yaml.safe_load_all(dump(documents, several=True))) == documents


@pytest.mark.parametrize("word", ["1e3", "y", "0o17", "+_1", "-.5"])
def test_what_only_other_parsers_take_for_a_number_or_a_boolean_is_quoted(word):
    assert dump([{"key": word}]) == f'key: "{word}"\n'


def test_a_shared_mapping_is_written_once():
    shared = Shared("usual", {"size": "large", "colour": "red"})

    text = dump([{"one": shared, "two": {MERGE: shared, "colour": "blue"}}])

    assert text.count("large") == 1
    assert yaml.safe_load(text)["two"] == {"size": "large", "colour": "blue"}
