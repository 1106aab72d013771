"""Each kind of generation goes through the bridge, streamed or not."""


def test_a_turn(player, provider):
    provider.say(content="The lamp is lit.", reasoning="She would check.")
    player.send("Is the lamp lit?")
    assert player.texts()[1:] == ["Is the lamp lit?", "The lamp is lit."]
    assert len(player.posted("generate")) == 1
    assert "She would check." in player.thought.inner_text()
    assert player.toasts() == []
