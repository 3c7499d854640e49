from hypothesis import given
from hypothesis import strategies as st

from topologies.parsing.csv_escaping import escape_formula, unescape_formula


@given(st.text("'=+-@a ", max_size=5))
def test_escaping_removes_formula_prefix_and_is_reversible(text):
    assert not escape_formula(text).startswith(("=", "+", "-", "@"))
    assert unescape_formula(escape_formula(text)) == text
