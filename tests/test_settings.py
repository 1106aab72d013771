from contextlib import closing

import pytest

from st_bridge.errors import BridgeError
from st_bridge.settings import Settings, SettingsStore
from st_bridge.store import open_database


@pytest.fixture
def db(tmp_path):
    with closing(open_database(tmp_path / "bridge.db")) as db:
        yield db


@pytest.fixture
def store(db):
    return SettingsStore(db)


def test_the_narrowest_scope_wins_and_none_resets(store):
    store.change("ann", "user", "", {"route": "fast", "currency": "CNY"})
    store.change("ann", "card", "Mira", {"route": "deep"})
    assert store.get("ann", "Mira", "inn") == Settings(route="deep", currency="CNY")
    assert (store.get("ann", "Tom").route, store.get("bob", "Mira")) == ("fast", Settings())
    store.change("ann", "card", "Mira", {"route": None})
    assert (store.get("ann", "Mira").route, store.changed("ann", "card", "Mira")) == ("fast", {})


@pytest.mark.parametrize(
    ("scope", "target", "changes", "words"),
    [
        ("user", "", {"colour": "red"}, "no setting called 'colour'"),
        ("user", "", {"currency": "EUR"}, "'USD' or 'CNY'"),
        ("user", "", {"currency": ["USD"]}, "'currency' was not changed"),
        ("card", "Mira", {"currency": "CNY"}, "cannot be set for one card"),
        ("chat", "inn", {}, "cannot be set for one chat"),
        ("card", "", {}, "Open a character's chat"),
    ],
)
def test_one_bad_change_stores_none(store, scope, target, changes, words):
    with pytest.raises(BridgeError, match=words):
        store.change("ann", scope, target, {"route": "deep", **changes})
    assert store.get("ann", "Mira", "inn") == Settings()


def test_a_rename_replaces_what_an_earlier_card_of_that_name_left(store):
    store.change("ann", "card", "Mira", {"route": "deep"})
    store.change("ann", "card", "Mara", {"route": "fast"})
    store.rename_card("ann", "Mira", "Mara")
    assert [store.changed("ann", "card", card) for card in ("Mira", "Mara")] == [{}, {"route": "deep"}]


def test_what_a_later_version_stored_is_passed_over_and_kept(store, db):
    for name, value in [("route", '"sideways"'), ("colour", '"red"'), ("broken", "{")]:
        db.execute("INSERT INTO settings VALUES ('ann', 'user', '', ?, ?)", [name, value])
    store.change("ann", "user", "", {"currency": "CNY"})
    assert store.get("ann") == Settings(currency="CNY")
    assert db.table("settings").count == 4
