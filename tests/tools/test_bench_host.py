from specinf_tools.bench import host_load
from support.hosts import rehearsed


def test_a_load_is_timed_window_by_window():
    load = host_load.load(rehearsed(), nodes=10, duration_s=2)
    assert 0 < load.windows_per_s < 15
    assert 0 < load.median_ms <= load.p99_ms


def test_memory_is_read_after_each_tenth_of_the_events():
    sizes = host_load.resident_mb(rehearsed(), events=2000)
    assert len(sizes) == 10
    assert 20 < min(sizes) <= max(sizes) < 300
