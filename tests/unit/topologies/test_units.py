import pytest
from hypothesis import given
from hypothesis import strategies as st

from topologies.changes import TopologyChange
from topologies.errors import InputError
from topologies.parsing.files import parse_yaml
from topologies.parsing.spec import convert
from topologies.sources import load
from topologies.units import Duration, Rate, Size
from workloads.experiments.matrix import Matrix
from workloads.experiments.overrides import apply_assignments
from workloads.experiments.spec import read_experiment


@pytest.mark.parametrize(
    ("quantity_type", "text", "value"),
    [
        (Rate, "56Gbit", 56e9),
        (Rate, "54.5 gbit/s", 54.5e9),
        (Rate, "100MBIT", 1e8),
        (Rate, "10Gbps", 1e10),
        (Rate, "1Gb/s", 1e9),
        (Rate, "100 MB/s", 8e8),
        (Rate, "196.64 Gb/sec", 196.64e9),
        (Rate, "9.41 Gbits/sec", 9.41e9),
        (Rate, "500 Kbits/sec", 5e5),
        (Rate, "100MiB/s", 800 * 2**20),
        (Rate, "100 MiB/sec", 800 * 2**20),
        (Rate, "112 MBytes/sec", 8 * 112 * 2**20),
        (Rate, "3 GB/sec", 24e9),
        (Rate, "FDR", 54.5e9),
        (Rate, "fdr10", 40e9),
        (Rate, "4xQDR", 32e9),
        (Rate, "12X DDR", 48e9),
        (Rate, "EDR 1x", 25e9),
        (Rate, "HDR100", 100e9),
        (Rate, "40 Gb/sec (4X QDR)", 32e9),
        (Size, "256mb", 256e6),
        (Size, "1 MiB", 2**20),
        (Size, "1.5E+06", 1.5e6),
        (Duration, "10ms", 0.01),
        (Duration, "0", 0),
        (Duration, "2 min", 120),
    ],
)
def test_parse_converts_to_base_units(quantity_type, text, value):
    assert quantity_type.parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("quantity_type", "text", "message"),
    [
        (Rate, "1000", "needs a unit"),
        (Rate, "1GB", "bits or bytes"),
        (Rate, "1GBps", "bits or bytes"),
        (Rate, "1gb/s", "bits or bytes"),
        (Rate, "1Gbti", "did you mean 'Gbit'"),
        (Rate, "-1Gbit", "above zero"),
        (Rate, "1e999Gbit", "finite"),
        (Rate, "1gb/sec", "write Gbit/s or GB/s"),
        (Rate, "1mib/s", "bits or bytes"),
        (Rate, "6000 MB/sec", "write MiB/s or MB/s"),
        (Rate, "3xFDR", "unknown InfiniBand speed"),
        (Rate, "10 Gb/sec (4X FDR)", "do not match"),
        (Size, "1,5MB", "decimal point"),
        (Size, "256.000", "whole number"),
        (Size, "1Mb", "bits or bytes"),
        (Duration, "5m", "unknown duration unit"),
    ],
)
def test_parse_rejects_invalid_and_ambiguous_values(quantity_type, text, message):
    with pytest.raises(InputError, match=message):
        quantity_type.parse(text)


@given(st.sampled_from([Rate, Size, Duration]), st.floats(1, 1e16))
def test_format_exact_round_trip(quantity_type, value):
    assert quantity_type.parse(quantity_type(value).format_exact()) == value


@pytest.mark.parametrize(
    ("quantity_type", "text"),
    [(Rate, "1Gb/second"), (Rate, "1Gbyts/s"), (Rate, "1Ebit"), (Size, "1Mbit"), (Duration, "5m")],
)
def test_no_unit_of_another_magnitude_is_suggested(quantity_type, text):
    with pytest.raises(InputError, match="unknown") as error:
        quantity_type.parse(text)
    assert "did you mean" not in str(error.value)


@pytest.mark.parametrize(("text", "rate_bps"), [("4xQDR", 32e9), ("25 Gb/sec", 25e9)])
def test_rate_notations_work_in_yaml_shorthand_set_and_link_changes(text, rate_bps):
    experiment, directory = read_experiment("traffic")
    experiment = apply_assignments(experiment, [f"topology.rate={text}"])
    for topology in (
        load(parse_yaml(f"kind: fat-tree\nk: 2\nrate: {text}")),
        load(f"fat-tree,k=2,rate={text}"),
        Matrix(experiment, directory).groups[0].topology,
    ):
        assert {link.rate_bps for link in topology.links} == {rate_bps}
    assert convert({"link": ["a", "b"], "rate": text}, TopologyChange).rate == rate_bps
