import pytest

from workloads.hadoop.check.records import RECORD_BYTES, check_sorted, generate_records


def test_incorrect_sort_output_is_detected():
    input_text = generate_records(100 * RECORD_BYTES, 1)
    lines = input_text.splitlines(keepends=True)
    check_sorted(input_text, "".join(sorted(lines[:50]) + sorted(lines[50:])), parts=2)
    for wrong_lines in (lines, sorted(lines)[1:], sorted([*lines[1:], lines[1]])):
        with pytest.raises(ValueError, match="the sort"):
            check_sorted(input_text, "".join(wrong_lines), parts=2)
