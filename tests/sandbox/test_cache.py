import pytest

from st_bridge.sandbox import PrefixCache, Script

PRO = "deepseek-v4-pro"


def words(tokens, word="stone"):
    return f" {word}" * tokens


def prompt(tokens):
    """A text that makes a prompt of so many tokens, with the four markers around it."""
    return words(tokens - 4)


@pytest.mark.parametrize(
    ("model", "size", "hits"),
    [
        ("deepseek-flash", 255, 0),
        ("deepseek-flash", 256, 128),
        ("deepseek-flash", 1372, 1152),
        ("deepseek-flash", 6468, 6272),
        (PRO, 1371, 1280),
    ],
)
async def test_a_repeated_prompt_hits_as_was_measured_on_the_service(client, model, size, hits):
    assert await client.hits(prompt(size), model=model) == 0
    usage = (await client.ask(prompt(size), model=model, temperature=0.3))["usage"]
    assert (usage["prompt_cache_hit_tokens"], usage["prompt_cache_miss_tokens"]) == (hits, size - hits)


@pytest.mark.parametrize(
    ("rule", "model", "expected"),
    [
        ("reported", "deepseek-flash", [0, 896, 896]),
        ("pessimistic", "deepseek-flash", [0, 0, 1024]),
        ("reported", PRO, [0, 0, 1024]),
    ],
)
async def test_prompts_that_share_a_start(sandbox, client, rule, model, expected):
    sandbox.cache = PrefixCache(rule)
    hits = [await client.hits(words(1100) + words(500, end), model=model) for end in ("red", "green", "blue")]
    assert hits == expected


async def test_long_text_has_units_at_intervals(sandbox, client):
    sandbox.cache = PrefixCache("pessimistic")
    assert [await client.hits(words(9000) + words(500, end)) for end in ("red", "green")] == [0, 8192]


@pytest.mark.parametrize(
    ("rule", "effort", "expected"), [("reported", "none", 896), ("pessimistic", "none", 1024), ("reported", "low", 384)]
)
async def test_a_reply_hits_next_turn_unless_reasoning_stood_before_it(sandbox, client, rule, effort, expected):
    sandbox.cache = PrefixCache(rule)
    sandbox.say(Script(words(520, "rain"), "Hm."))
    first = {"role": "user", "content": words(520)}
    reply = (await client.choice(messages=[first], reasoning_effort=effort))["message"]
    assert await client.hits(messages=[first, reply, first], reasoning_effort=effort) == expected


@pytest.mark.parametrize(
    ("change", "shares"),
    [
        ({"key": "sk-other"}, False),
        ({"user_id": "ann"}, False),
        ({"model": PRO}, False),
        ({"reasoning_effort": "low"}, False),
        ({"tools": [{"type": "function", "function": {"name": "roll"}}]}, False),
        ({"model": "deepseek-v4-flash"}, True),
        ({"reasoning_effort": "high", "thinking": {"type": "disabled"}}, True),
    ],
)
async def test_lanes_are_apart_and_stay_warm(client, change, shares):
    await client.ask(prompt(600))
    assert await client.hits(prompt(600), **change) == (384 if shares else 0)
    assert await client.hits(prompt(600)) == 384


async def test_each_effort_is_a_lane(client):
    hits = [await client.hits(prompt(600), reasoning_effort=effort) for effort in ("low", "high", "max", "medium")]
    assert hits == [0, 0, 0, 384]


async def test_nothing_is_stored_until_the_response_ends(sandbox, client):
    sandbox.say(Script("Wait.", chunk_delay=60))
    async with client.post(prompt(600), stream=True):
        assert await client.hits(prompt(600)) == 0


async def test_entries_expire_when_idle(sandbox, client):
    hours, hits = 0, []
    sandbox.cache = PrefixCache(clock=lambda: hours * 3600)
    for idle in (0, 71, 71, 73):
        hours += idle
        hits.append(await client.hits(prompt(600)))
    assert hits == [0, 384, 384, 0]


async def test_a_full_cache_loses_the_end_of_its_oldest_prompt(sandbox, client):
    sandbox.cache = PrefixCache(max_blocks=7)
    await client.ask(words(520))
    await client.ask(words(520, "rain"))
    assert await client.hits(words(520)) == 256


async def test_random_misses_follow_their_seed(sandbox, client):
    runs = []
    for _ in range(2):
        sandbox.cache = PrefixCache(miss_rate=0.5, seed=4)
        runs.append([await client.hits(prompt(600)) for _ in range(12)])
    assert runs[0] == runs[1]
    assert set(runs[0][1:]) == {0, 384}


def test_an_unknown_rule_is_refused():
    with pytest.raises(ValueError, match="reported or pessimistic"):
        PrefixCache("hopeful")
