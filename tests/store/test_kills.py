from bench.kills import measure


async def test_kills_in_a_busy_story_lose_nothing():
    tally = await measure(kills=2, seed=3)
    assert tally.faults == []
    assert tally.counts["kills"] == 2
    assert tally.counts["calls that reached the provider"] >= 9
