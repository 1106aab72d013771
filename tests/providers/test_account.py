from decimal import Decimal

import pytest

from st_bridge.providers import DEEPSEEK, PLAIN, Balance, Client, Endpoint, Funds, NotRunError


@pytest.fixture
async def client():
    client = Client()
    yield client
    await client.close()


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/beta", "/v1/chat/completions"])
async def test_the_balance_and_the_models(client, sandbox_url, suffix):
    endpoint = Endpoint(DEEPSEEK, sandbox_url + suffix, "sk-test")
    assert await client.balance(endpoint) == Balance(True, (Funds("USD", Decimal(10)),))
    assert await client.models(endpoint) == list(DEEPSEEK.models)


async def test_a_balance_that_is_not_told_is_unknown(client, sandbox_url):
    assert await client.balance(Endpoint(PLAIN, sandbox_url, "sk-test")) is None
    assert await client.balance(Endpoint(DEEPSEEK, sandbox_url + "/relay", "sk-test")) is None


async def test_a_wrong_key_is_named(client, sandbox_url):
    for look_up in (client.balance, client.models):
        with pytest.raises(NotRunError, match="API key"):
            await look_up(Endpoint(DEEPSEEK, sandbox_url))
