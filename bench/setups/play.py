"""Plays one side of one set-up in a SillyTavern of its own."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser

from bench.prose import Prose
from bench.setups.folder import Setup
from bench.setups.install import SERVER_CONFIG, import_content, write_extensions, write_settings
from bench.setups.model import MockModel, serve_model
from bench.setups.page import WatchedPage
from bench.setups.recording import BRIDGE, Recording, Turn
from bench.setups.start import Start, point_at_sandbox, restore_user
from bench.setups.story import Exchange, Story, is_mostly_in, letters, write_story
from bench.stage import exact_counter
from harness import Tavern
from harness.process import HarnessError, wait_until
from harness.release import CURRENT
from st_bridge.text import is_chinese

# MVU handles at most one reply in three seconds, and would fall behind a faster player.
SECONDS_WITH_SCRIPTS = 3.2
QUIET_SECONDS = 0.3
_KEYS = """(await (await import('/scripts/world-info.js')).getSortedEntries())
    .filter(entry => !entry.disable && !entry.constant).map(entry => entry.key?.find(key => !key.startsWith('/')))"""
# Extensions hear of each message of the past as they would in play, so they hold their own notes on it.
_ADD_EXCHANGE = """(async () => {
    for (const [mes, is_user] of [[value[0], true], [value[1], false]]) {
        const message = { name: is_user ? st.name1 : st.name2, is_user, is_system: false, mes, extra: {} };
        const id = st.chat.push({ ...message, send_date: new Date().toISOString() }) - 1;
        const { MESSAGE_SENT, MESSAGE_RECEIVED, USER_MESSAGE_RENDERED, CHARACTER_MESSAGE_RENDERED } = st.eventTypes;
        await st.eventSource.emit(is_user ? MESSAGE_SENT : MESSAGE_RECEIVED, id, 'normal');
        st.addOneMessage(st.chat[id], { scroll: false });
        await st.eventSource.emit(is_user ? USER_MESSAGE_RENDERED : CHARACTER_MESSAGE_RENDERED, id, 'normal');
        $('#chat .mes').slice(0, -4).remove();
    }
})()"""
_FOLLOW_TURNS = """(() => {
    let entries = [];
    st.eventSource.on(st.eventTypes.WORLD_INFO_ACTIVATED, fired => { entries = fired; });
    st.eventSource.on(st.eventTypes.CHAT_COMPLETION_SETTINGS_READY, async body => {
        const fired = entries;
        entries = [];
        if (body.type !== 'normal') return;
        const { extensionPrompts, chatCompletionSettings: { prompts, prompt_order } } = SillyTavern.getContext();
        const enabled = prompt_order.flatMap(each => each.order).filter(each => each.enabled);
        const units = [
            ...fired.filter(entry => entry.constant).map(entry => entry.content),
            ...Object.values(extensionPrompts).map(injection => injection.value),
            ...prompts.filter(entry => enabled.some(on => on.identifier === entry.identifier)).map(on => on.content),
        ];
        const lore = fired.filter(entry => !entry.constant).map(entry => entry.content);
        await storyRequested(lore, units.filter(text => text && typeof text === 'string'));
    });
})()"""
_SEND = """(() => {
    $('#chat .mes').slice(0, -4).remove();
    $('#send_textarea').val(value)[0].dispatchEvent(new Event('input', { bubbles: true }));
    $('#send_but')[0].click();
})()"""
_CHAT_GREW = "length => SillyTavern.getContext().chat.length > length"


@dataclass(frozen=True)
class Length:
    past: int  # This counts exchanges of a line and a reply, as `turns` does.
    turns: int


def prepare_start(browser: Browser, setup: Setup, length: Length, folder: Path) -> Start:
    """Uses the start in `folder` if it fits. The plugin is absent here, so none of the bridge's work goes unbilled."""
    start = Start.load(folder)
    if start and start == _describe_start(setup, start.greeting, start.keywords, length):
        return start
    with serve_model(setup.options.side_reply) as model, Tavern(model.url, config=SERVER_CONFIG) as tavern:
        write_extensions(setup, tavern)
        write_settings(setup, tavern)
        point_at_sandbox(tavern, model.url)
        tavern.start(wait_for_sidecar=False)
        with closing(WatchedPage(browser, tavern, setup.cdn_folders, plugin=False, agree=True)) as page:
            import_content(setup, page.player)
            greeting = "\n".join(page.player.texts())
            keywords = sorted({key for key in page.player.run(_KEYS) if key})
            story = _write_story(setup, greeting, keywords, length)
            _Session(setup, page, model, bridge=False).write_past(story.past)
        tavern.stop()
        start = _describe_start(setup, greeting, keywords, length)
        start.save(folder, tavern, model.url)
    return start


def play_side(browser: Browser, setup: Setup, side: str, length: Length, folder: Path) -> Recording:
    """`folder` holds the start that both sides share."""
    start, bridge = prepare_start(browser, setup, length, folder), side == BRIDGE
    story = _write_story(setup, start.greeting, start.keywords, length)
    with serve_model(setup.options.side_reply) as model, Tavern(model.url, config=SERVER_CONFIG) as tavern:
        write_extensions(setup, tavern)
        restore_user(folder, tavern, model.url)
        if bridge:
            tavern.install()
        tavern.start(wait_for_sidecar=bridge)
        with closing(WatchedPage(browser, tavern, setup.cdn_folders, plugin=bridge, agree=False)) as page:
            session = _Session(setup, page, model, bridge=bridge)
            session.begin(story)
            context = page.player.run("st.chatCompletionSettings.openai_max_context")
            if (wanted := setup.options.context) and context != wanted:
                raise HarnessError(f"An extension changed the context from {wanted:,} to {context:,} tokens.")
            turns = [session.play(exchange) for exchange in story.turns]
        recording = Recording(side, start.digest, tavern.version, context, start.greeting, story.past, turns)
        recording.missing_scripts = sorted(page.missing)
        recording.ledger = tavern.ledger() if bridge else []
    return recording


def _describe_start(setup: Setup, greeting: str, keywords: list[str], length: Length) -> Start:
    past = _write_story(setup, greeting, keywords, Length(length.past, 0)).past
    return Start(setup.digest(), CURRENT, greeting, keywords, past[-1].reply if past else "")


def _write_story(setup: Setup, greeting: str, keywords: list[str], length: Length) -> Story:
    language = setup.options.language or ("zh" if is_chinese(" ".join([greeting, *keywords])) else "en")
    data = setup.folder.parent
    prose = Prose(language, exact_counter(), data if any(data.glob(f"{language}-*.txt")) else None)
    options = setup.options
    return write_story(
        prose,
        keywords,
        options.reply,
        length.past,
        length.turns,
        keys_per_line=options.keys_per_line,
        reply_tokens=options.reply_tokens,
    )


class _Session:
    def __init__(self, setup: Setup, page: WatchedPage, model: MockModel, *, bridge: bool) -> None:
        self._page, self._player, self._model, self._bridge = page, page.player, model, bridge
        scripted = self._player.run("Boolean(globalThis.TavernHelper)")
        chosen = setup.options.turn_seconds
        self._turn_seconds = (SECONDS_WITH_SCRIPTS if scripted else 0) if chosen is None else chosen
        self._quiet_seconds = QUIET_SECONDS if setup.extensions else 0
        self._exchange: Exchange | None = None
        self._lore: list[str] = []
        self._units: list[str] = []

    def write_past(self, past: list[Exchange]) -> None:
        for exchange in past:
            self._player.run(_ADD_EXCHANGE, [exchange.line, exchange.reply])
            wait_until(lambda: self._player.run("null") or self._page.quiet_for(0), "side calls", every=0.02)
        self._settle(self._turn_seconds)
        self._player.run("st.saveChat()")
        self._player.run("(await import('/script.js')).saveSettings()")

    def begin(self, story: Story) -> None:
        if len(self._player.texts()) < 2 * len(story.past):
            raise HarnessError("SillyTavern did not open the chat that was written for it.")
        if self._bridge:
            self._player.ask("settings", {"scope": "user", "changes": {"route": "fast"}})
        self._player.page.expose_function("storyRequested", self._expect_story)
        self._player.run(_FOLLOW_TURNS)
        self._player.page.wait_for_timeout(1000 * self._turn_seconds)

    def play(self, exchange: Exchange) -> Turn:
        started = time.monotonic()
        self._exchange = exchange
        length = self._player.run("st.chat.length")
        self._player.run(_SEND, exchange.line)
        # SillyTavern looks idle until its server has answered a ping, which is slow while that counts a large preset.
        self._player.page.wait_for_function(_CHAT_GREW, arg=length, polling=20)
        self._player.wait()
        self._settle(self._turn_seconds - (time.monotonic() - started))
        bodies, notices = self._page.take_bodies(), self._page.take_notices()
        request, self._model.story_request = self._model.story_request, None
        newest = self._player.run("st.chat.at(-1).mes")
        if not request or not is_mostly_in(exchange.prose, newest):
            problem = "The story's reply was changed or lost" if request else "No call held the player's line"
            raise HarnessError(f"{problem}. The chat ends in {newest[:200]!r}. The page said: {notices or 'nothing'}")
        asked = [*(body["request"] for body in bodies["generate"]), *bodies["direct"]]
        built = next(body["messages"] for body in asked if body.get("type") == "normal")
        side_requests, self._model.side_requests = self._model.side_requests, []
        return Turn(
            exchange=exchange,
            request=request,
            side_requests=side_requests,
            charges=self._model.take_charges(),
            built=built,
            prepare=bodies["prepare"],
            generate=bodies["generate"],
            notices=notices,
            seconds=time.monotonic() - started,
            lore=self._lore,
            units=self._units,
            reworded="" if letters(exchange.prose) in letters(newest) else newest,
            arranged=[message for sections in bodies["arrange"][:1] for part in sections.values() for message in part],
        )

    def _expect_story(self, lore: list[str], units: list[str]) -> None:
        if self._exchange:
            self._lore, self._units = lore, units
            self._model.expect(self._exchange)
            self._exchange = None

    def _settle(self, at_least: float) -> None:
        """Waits for every call that a reply sets off, as a player who reads the reply would."""

        def quiet() -> bool:
            self._player.wait()
            return self._page.quiet_for(self._quiet_seconds) and self._model.idle

        self._player.page.wait_for_timeout(1000 * max(at_least, self._quiet_seconds))
        wait_until(quiet, "the extensions' calls", timeout=300, every=0.05)
        if self._bridge:
            self._player.wait_for_scene_calls()
            wait_until(quiet, "the bridge's calls", every=0.05)
