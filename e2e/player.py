"""What a player does in SillyTavern's page, and the fixtures that let many tests share one page."""

import json
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from harness import open_tavern
from harness.browser import wait_until_playable
from harness.card import AVATAR, CARD
from harness.client import PLUGIN
from harness.process import wait_until

PATIENCE_MS = 30_000

# SillyTavern has no one flag for "done": its buttons come back before a reply is announced and saved.
_WATCH = """async () => {
    const [script, groups] = await Promise.all([import('/script.js'), import('/scripts/group-chats.js')]);
    const { eventSource, eventTypes } = SillyTavern.getContext();
    const watch = globalThis.playerWatch = { started: 0, toasts: [] };
    eventSource.on(eventTypes.GENERATION_AFTER_COMMANDS, (type, options, dryRun) => { watch.started += !dryRun; });
    const finishing = stream => stream?.isFinished && !stream.isStopped;
    watch.idle = () => !(script.is_send_press || groups.is_group_generating || script.isChatSaving
        || finishing(SillyTavern.getContext().streamingProcessor)
        || document.body.dataset.generating || document.body.dataset.swiping);
    toastr.subscribe(({ state, map }) => state === 'visible' && watch.toasts.push(map.message));
}"""
_SET = """(control, value) => {
    const property = control.type === 'checkbox' ? 'checked' : 'value';
    const before = control[property];
    control[property] = value;
    if (before !== control[property]) $(control).trigger('input').trigger('change');
    return before;
}"""


class Player:
    """Each action returns once SillyTavern has finished it, unless it is given `wait=False`."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        self.thought = page.locator("#chat .mes").last.locator("[data-bridge=thought]")
        self.reply = page.locator("#chat .mes").last.locator(".mes_text")
        self._posts = []
        self._settings = {}
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self._note_error(error.stack or ""))
        # SillyTavern catches what an event's listener throws, and only logs it.
        page.on("console", lambda line: line.type == "error" and self._note_error(line.text))
        page.on("request", lambda request: f"{PLUGIN}/api/" in request.url and self._posts.append(request))
        page.evaluate(_WATCH)

    def _note_error(self, text):
        # Our fetch wrapper is on the stack of every request that anyone aborts or loses.
        ours = [line for line in text.splitlines() if f"{PLUGIN}/ui/" in line and "globalThis.fetch" not in line]
        if (ours and "AbortError" not in text) or "[ST Bridge]" in text:
            self.errors.append(text)

    def run(self, code, value=None):
        """Evaluates a JavaScript expression that may use `st`, SillyTavern's context, and `value`."""
        return self.page.evaluate(f"async value => {{ const st = SillyTavern.getContext(); return {code}; }}", value)

    def send(self, text, *, wait=True):
        self.page.fill("#send_textarea", text)
        with self._generation(wait):
            self.page.click("#send_but")

    def swipe(self, *, wait=True):
        """Asks for a new reply. The last swipe must be showing."""
        with self._generation(wait):
            self.page.click("#chat .last_mes .swipe_right")

    def browse(self, direction):
        """Shows the swipe to the "left" or "right"."""
        self.page.click(f"#chat .last_mes .swipe_{direction}")
        self.page.wait_for_function("() => (SillyTavern.getContext().swipe?.state() ?? 'none') === 'none'")

    def regenerate(self, *, wait=True):
        self._from_menu("#option_regenerate", wait)

    def continue_reply(self, *, wait=True):
        self._from_menu("#option_continue", wait)

    def impersonate(self):
        self._from_menu("#option_impersonate", wait=True)
        return self.page.input_value("#send_textarea")

    def stop(self):
        self.page.click("#mes_stop")
        self.wait()

    def wait(self):
        self.page.wait_for_function("() => playerWatch.idle()", polling=20)

    def until(self, check, what):
        """Waits for something outside the page, while the page's events still arrive."""
        return wait_until(lambda: self.run("null") or check(), what)

    def _from_menu(self, option, wait):
        self.page.click("#options_button")
        with self._generation(wait):
            self.page.click(option)

    @contextmanager
    def _generation(self, wait):
        before = self.run("playerWatch.started")
        yield
        self.page.wait_for_function("before => playerWatch.started > before", arg=before, polling=20)
        if wait:
            self.wait()

    def command(self, script):
        """Runs slash commands, and returns what the last one passes on."""
        result = self.run("(await st.executeSlashCommandsWithOptions(value)).pipe", script)
        self.wait()
        return result

    def edit(self, index, text):
        block = self.page.locator(f"#chat .mes[mesid='{index}']")
        block.locator(".mes_edit").click()
        block.locator(".edit_textarea").fill(text)
        block.locator(".mes_edit_done").click()
        expect(block.locator(".edit_textarea")).to_have_count(0)
        self.wait()

    def set(self, control, value):
        """Changes one of SillyTavern's settings, by the id of its control, until `start_over`."""
        self._settings.setdefault(control, self.page.eval_on_selector(f"#{control}", _SET, value))

    def connect(self, source):
        """Changes the Chat Completion source, until `start_over`."""
        self.set("chat_completion_source", source)
        self._wait_for_connection()

    def _wait_for_connection(self):
        self.page.wait_for_function("() => SillyTavern.getContext().onlineStatus !== 'no_connection'")

    def new_chat(self):
        """Starts a chat with the example card."""
        self.run("st.selectCharacterById(st.characters.findIndex(card => card.avatar === value))", AVATAR)
        self.run("(await import('/script.js')).doNewChat()")
        self.wait()

    def load_chat(self, count, text="Line {index} of the story."):
        """Replaces the open chat with `count` messages, the card's and the player's in turn."""
        names = [CARD["name"], self.run("st.name1")]
        messages = [
            {"name": names[index % 2], "is_user": index % 2 == 1, "mes": text.format(index=index), "extra": {}}
            for index in range(count)
        ]
        self.run("void st.chat.splice(0, Infinity, ...JSON.parse(value))", json.dumps(messages))
        self.run("st.saveChat().then(() => st.reloadCurrentChat())")

    def make_group(self, name):
        """Opens a group in which the example card, and then a new card called `name`, answer each message."""
        card = {"ch_name": name, "description": f"{name} rows the supply boat.", "first_mes": ""}
        members = [AVATAR, self._post("/api/characters/create", card)]
        in_list_order = 1
        group = {"name": "The watch", "members": members, "avatar_url": "", "activation_strategy": in_list_order}
        group_id = json.loads(self._post("/api/groups/create", group))["id"]
        self.run("st.getCharacters()")
        self.run("(await import('/scripts/group-chats.js')).openGroupById(value)", group_id)
        self.wait()
        return members

    def _post(self, path, body):
        options = "{ method: 'POST', headers: st.getRequestHeaders(), body: value[1] }"
        return self.run(f"(await fetch(value[0], {options})).text()", [path, json.dumps(body)])

    def open_drawer(self):
        drawer = self.page.locator("[data-bridge=drawer]")
        self._reveal(drawer, "#extensions-settings-button .drawer-toggle")
        self._reveal(drawer.locator("[data-bridge=status]"), "[data-bridge=drawer] .inline-drawer-toggle")
        return drawer

    def open_card_editor(self):
        return self._reveal(self.page.locator("#form_create"), "#rightNavDrawerIcon")

    def open_costs(self):
        return self._reveal(self.page.locator("[data-bridge=cost-panel]"), "[data-bridge=cost-tab]")

    def _reveal(self, part, opener):
        if not part.is_visible():
            self.page.click(opener)
        part.wait_for()
        return part

    def close_panels(self):
        self.run("$('.drawer:has(.openDrawer) > .drawer-toggle, .stb-tab[aria-expanded=true]').click().length")
        expect(self.page.locator(".openDrawer")).to_have_count(0)

    def reload(self):
        # SillyTavern saves some changes only after a pause, which a player would give it.
        self.run("Promise.all([st.saveChat(), (await import('/script.js')).saveSettings()])")
        self.page.reload()
        wait_until_playable(self.page)
        self.page.evaluate(_WATCH)

    def messages(self):
        return self.run("JSON.parse(JSON.stringify(st.chat))")

    def texts(self):
        return [message["mes"] for message in self.messages()]

    def chat_id(self):
        """The open chat's id in the archive and the ledger."""
        return self.run("st.chatMetadata.st_bridge.id")

    def toasts(self):
        """The text of each toast that was shown since the last call."""
        # One by one, or toastr would go on taking the last one's text for a duplicate.
        self.run("$('.toast').hide().each((_, toast) => toastr.remove($(toast))).length")
        return self.run("playerWatch.toasts.splice(0)")

    def posted(self, route):
        """The body of each request that the page has made to one of the sidecar's routes since `start_over`."""
        return [request.post_data_json for request in self._posts if request.url.endswith(f"/api/{route}")]

    def start_over(self):
        """Undoes what an earlier test did to the page and the example card's settings, and starts a new chat."""
        self.run("st.stopGeneration()")
        self.wait()
        while self._settings:
            control, value = self._settings.popitem()
            self.page.eval_on_selector(f"#{control}", _SET, value)
        self._wait_for_connection()
        self._post(f"{PLUGIN}/api/settings", {"scope": "card", "card": AVATAR, "changes": {"route": None}})
        self._post(f"{PLUGIN}/api/settings", {"scope": "user", "changes": {"currency": None}})
        self.close_panels()
        self.new_chat()
        self.toasts()
        self._posts.clear()


@pytest.fixture(scope="session")
def shared_player(browser, tavern):
    """Loading the page takes as long as ten turns."""
    expect.set_options(timeout=PATIENCE_MS)
    page = open_tavern(browser, tavern, reduced_motion="reduce")
    yield Player(page)
    page.close()


@pytest.fixture
def player(shared_player, provider):
    """A new chat, on the default settings. An error in one of our scripts fails the test."""
    shared_player.start_over()
    provider.reset()
    yield shared_player
    errors, shared_player.errors = shared_player.errors, []
    assert errors == []


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def streamed(request, player):
    player.set("stream_toggle", request.param)
    return request.param


@pytest.fixture
def ledger(player, tavern):
    """Reads the ledger's rows for the open chat."""

    def rows():
        chat = player.chat_id()
        return [row for row in tavern.ledger() if row["chat"] == chat]

    return rows
