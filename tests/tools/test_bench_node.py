from support.commands import refusal, run_json
from support.emulator import need_emulator


def test_it_measures_and_plots(reference_data, tmp_path):
    need_emulator()
    lines = run_json("specinf-tools", "bench", "node", "--count", 40, "--plot", tmp_path / "node.png")
    rows = {row["measure"]: row for row in lines}

    work = [rows[name]["instructions"] for name in ("Level 0, exit 1", "Default price", "Level 2, exit 3")]
    assert work == sorted(work)
    assert work[0] < 500_000 and work[1] < 2_400_000
    assert rows["Default price"]["accuracy"] > 0.7
    assert rows["ResNet-8, our compiler"]["accuracy"] > 0.7
    assert 128 * 1024 < rows["Peak heap"]["bytes"] <= 256 * 1024
    assert (tmp_path / "node.png").read_bytes().startswith(b"\x89PNG")


def test_a_folder_without_the_data_is_refused(tmp_path):
    assert "test.npz does not exist" in refusal("specinf-tools", "bench", "node", "--data", tmp_path)
