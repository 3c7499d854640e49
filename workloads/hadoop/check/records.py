"""Random key-value text lines as sort input, and verification of the sort's output."""

import numpy as np

RECORD_BYTES = 128
KEY_BYTES = 10


def generate_records(size: int, *seed: int) -> str:
    """Generate `size` bytes of random `KEY<tab>VALUE` lines from `seed`."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(ord("a"), ord("z") + 1, (size // RECORD_BYTES, RECORD_BYTES), np.uint8)
    rows[:, KEY_BYTES] = ord("\t")
    rows[:, -1] = ord("\n")
    return rows.tobytes().decode()


def check_sorted(input_text: str, output_text: str, parts: int) -> None:
    """Raise `ValueError` unless `output_text` is `input_text` in at most `parts` sorted runs."""
    if len(output_text) != len(input_text):
        raise ValueError(
            f"the sort's output has {len(output_text):,} bytes; expected {len(input_text):,}"
        )
    input_records = np.frombuffer(input_text.encode(), f"S{RECORD_BYTES}")
    output_records = np.frombuffer(output_text.encode(), f"S{RECORD_BYTES}")
    if not np.array_equal(np.sort(input_records), np.sort(output_records)):
        raise ValueError("the sort's output is not a permutation of its input")
    keys = output_records.astype(f"S{KEY_BYTES}")
    run_count = 1 + np.count_nonzero(keys[1:] < keys[:-1])
    if run_count > parts:
        raise ValueError(
            f"the sort's output has {run_count:,} ascending runs; expected at most {parts}"
        )
