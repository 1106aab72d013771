"""All streams share one event loop, so long work goes in steps with room between them."""

import asyncio

PASSES = 4  # a chunk takes several passes of the loop from the provider's socket to the player's


async def give_way() -> None:
    """Between two long steps, let whatever has arrived meanwhile go all the way out."""
    for _ in range(PASSES):
        await asyncio.sleep(0)
