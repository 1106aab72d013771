"""A client that changes only its base URL and key: no chat header, no extra field, and habits of its own."""

import random
from collections import Counter

import pytest

from st_bridge.store import ChatStates, open_database
from st_bridge.story import Archive, take_transcript
from tests.stage import MARK, flat, prose, stage_fixture  # noqa: F401

USER = "@gateway"
STYLES = ("whole", "last messages", "last characters", "keeps the greeting")


class Client:
    """`story` is the truth: what the player has kept, whether or not the client still sends it."""

    def __init__(self, chance, style, tokens=30):
        self.chance, self.style, self.tokens, self.window = chance, style, tokens, chance.randint(8, 15)
        has_greeting = style == "keeps the greeting" or chance.random() < 0.5
        self.story = [{"role": "assistant", "content": "Welcome to the inn."}] if has_greeting else []

    def _new(self, role):
        return {"role": role, "content": prose(self.chance.randint(self.tokens // 2, self.tokens * 2))}

    def move(self, may_undo=True):
        """What the player does before the next request."""
        move = self.chance.choice(["say"] * 5 + ["swipe", "reword", "edit", "cut back"] * may_undo)
        if len(self.story) < (10 if move == "cut back" else 4) or move == "say":  # to cut off half a chat is to fork it
            self.story.append(self._new("user"))
        elif move == "swipe":
            self.story.pop()
        elif move == "reword":
            self.story[-2:] = [self._new("user")]
        elif move == "edit":
            at = -self.chance.randint(1, 4)
            self.story[at] = self._new(self.story[at]["role"])
            self.story.append(self._new("user"))
        else:
            self.story[-4:] = [self._new("user")]

    def request(self):
        sent = list(self.story)
        if self.style == "last characters":
            while len(sent) > 8 and sum(len(each["content"]) for each in sent) > self.window * self.tokens * 6:
                del sent[0]
        elif self.style != "whole":
            pinned = self.style == "keeps the greeting"
            del sent[pinned : max(len(sent) - self.window, pinned)]
        return [{"role": "system", "content": "You keep an inn."}, *sent]

    def stories(self):
        """A few messages that are missing after the greeting look deleted, until their run has grown long."""
        texts = [each["content"] for each in self.story]
        missing = len(texts) + 1 - len(self.request())
        return [texts, texts[:1] + texts[1 + missing :]] if self.style == STYLES[-1] and missing < 6 else [texts]

    def hear(self, reply=None):
        self.story.append({"role": "assistant", "content": reply} if reply else self._new("assistant"))


def archived_twice(db):
    copies = Counter(text for (text,) in db.execute("SELECT text FROM messages"))
    return [text for text, count in copies.items() if count > 1]


@pytest.mark.parametrize("seed", range(4))
async def test_each_clients_story_is_archived_whole_and_once(tmp_path, seed):
    db, chance = open_database(tmp_path / "bridge.db"), random.Random(seed)
    archive, states = Archive(db), ChatStates(db)
    clients, chats = [Client(chance, style) for style in STYLES], {}
    for _ in range(120):
        client = chance.choice(clients)
        client.move()
        chat, _ = await take_transcript(archive, states, USER, "", client.request())
        assert chats.setdefault(client, chat) == chat, client.style
        assert [line.text for line in archive.chat(USER, chat).lines] in client.stories(), client.style
        client.hear()
    assert len(set(chats.values())) == len(clients) == len(archive.listing(USER))
    assert archived_twice(db) == []
    db.close()


@pytest.mark.parametrize(("seed", "style"), list(enumerate(STYLES)))
async def test_each_client_gets_the_budget_and_its_memory(stage, seed, style):
    stage.services.settings.change(USER, "user", "", {"budget": 2_500, "scene_messages": 0})
    client = Client(random.Random(seed), style, tokens=120)
    client.story.append({"role": "user", "content": "I hid the brass astrolabe under the seventh stair."})
    client.hear()

    async def ask():
        body = {"model": "deepseek-chat", "messages": client.request()}
        async with stage.session.post("/v1/chat/completions", json=body) as response:
            assert response.status == 200
        await stage.services.idle()
        assert stage.sandbox.bill[-1].hit_tokens + stage.sandbox.bill[-1].miss_tokens <= 2_500
        return flat(stage.sandbox.requests[-1])

    while len(client.story) < 28:
        client.move(may_undo=len(client.story) > 10)
        sent = await ask()
        assert set(MARK.findall(sent)) <= set(MARK.findall(str(client.story))), "a rejected line came back"
        client.hear()
    client.story.append({"role": "user", "content": "Where did I hide the astrolabe?"})
    sent = await ask()
    assert "The story so far" in sent and "under the seventh stair" in sent
    assert archived_twice(stage.services.db) == []
