from click.testing import CliRunner

from bench.recall import main, stands_in


def test_a_message_counts_when_half_of_it_stands_in_one_piece():
    assert stands_in("… cdef …", "abcdefgh")
    assert not stands_in("abc … efg", "abcdefgh")


def test_the_benchmark_runs_without_data():
    result = CliRunner().invoke(main, ["--messages", "10"])
    assert result.exit_code == 0, result.output
    assert "Eight messages merged" in result.output
