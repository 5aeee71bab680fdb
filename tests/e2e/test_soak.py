"""The short form of bench/soak."""

import pytest

import soak


@pytest.mark.threads
@pytest.mark.timeout(300)
def test_every_promise_holds_under_mixed_traffic_and_random_faults(tmp_path, postgres):
    assert soak.run(tmp_path, postgres, seconds=10, seed=1) == []
