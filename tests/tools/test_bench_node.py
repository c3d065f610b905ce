import pytest

from support.commands import refusal, run_json
from support.emulator import need_emulator


def test_it_measures_and_plots(reference_data, tmp_path):
    need_emulator()
    lines = run_json("specinf-tools", "bench", "node", "--count", 100, "--plot", tmp_path / "node.png")
    rows = {row["measure"]: row for row in lines}

    # The first 100 images score as below. test_classify.py holds the accuracy on all 10,000.
    for name, accuracy, instructions, cycles in [
        ("Default price", 0.86, 1_087_000, 1_657_000),
        ("Level 0, exit 1", 0.79, 287_500, 439_000),
        ("Level 2, exit 3", 0.92, 2_199_000, 3_276_000),
        ("ResNet-8, our compiler", 0.87, 5_953_000, 8_793_000),
    ]:
        assert rows[name]["accuracy"] == pytest.approx(accuracy, abs=0.015)
        assert rows[name]["instructions"] == pytest.approx(instructions, rel=0.02)
        assert rows[name]["cycles"] == pytest.approx(cycles, rel=0.02)
    assert 48 * 1024 < rows["Peak heap with ROMFS"]["bytes"] <= 96 * 1024
    assert 200 * 1024 < rows["Peak heap"]["bytes"] <= 284 * 1024
    assert (tmp_path / "node.png").read_bytes().startswith(b"\x89PNG")


def test_a_folder_without_the_data_is_refused(tmp_path):
    assert "test.npz does not exist" in refusal("specinf-tools", "bench", "node", "--data", tmp_path)
