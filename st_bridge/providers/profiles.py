"""Each provider's quirks, as data. DeepSeek's are from https://api-docs.deepseek.com/api/create-chat-completion."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from st_bridge.errors import BridgeError

Thinking = Literal["off", "low", "high", "max"]


@dataclass(frozen=True)
class Profile:
    name: str
    # Whether DeepSeek's request rules hold: the thinking switch, prefix completion and its ranges.
    deepseek_rules: bool = False
    models: tuple[str, ...] = ()
    # Other names for those models. A retired name also implied whether the model thinks.
    aliases: Mapping[str, str] = field(default_factory=dict)
    implied_thinking: Mapping[str, Thinking] = field(default_factory=dict)
    blind_models: frozenset[str] = frozenset()
    cheap_model: str | None = None
    context_tokens: int | None = None
    output_tokens: int | None = None
    tells_balance: bool = False

    def canonical(self, model: str) -> str:
        return self.aliases.get(model.lower(), model)


FLASH, PRO = "deepseek-flash", "deepseek-v4-pro"
DEEPSEEK = Profile(
    "deepseek",
    deepseek_rules=True,
    models=(FLASH, PRO),
    aliases={
        PRO: PRO,
        FLASH: FLASH,
        "deepseek-chat": FLASH,
        "deepseek-coder": FLASH,
        "deepseek-reasoner": FLASH,
        "deepseek-v4-flash": FLASH,
        "deepseek-v4-flash-vision-exp": FLASH,
        "deepseek-v4.1-flash": FLASH,
    },
    implied_thinking={"deepseek-chat": "off", "deepseek-coder": "off", "deepseek-reasoner": "high"},
    blind_models=frozenset({PRO}),
    cheap_model=FLASH,
    context_tokens=1_048_576,
    output_tokens=393_216,
    tells_balance=True,
)
PLAIN = Profile("openai-compatible")
PROFILES = {profile.name: profile for profile in (DEEPSEEK, PLAIN)}


def profile_named(name: str) -> Profile:
    try:
        return PROFILES[name.strip().lower()]
    except KeyError:
        raise BridgeError(
            "unknown_provider", f"There is no provider {name!r}; set ST_BRIDGE_PROVIDER to {' or '.join(PROFILES)}."
        ) from None


@dataclass(frozen=True)
class Endpoint:
    """Where a call goes. The key and headers stay out of `repr`, and so out of any traceback or log."""

    profile: Profile
    url: str
    key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # A host of the player's own choosing has its own model names, so they are sent as they came.
    keeps_model_names: bool = False
    added_fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    dropped_fields: frozenset[str] = frozenset()

    def address_of(self, path: str) -> str:
        """DeepSeek serves nothing but completions under `/beta`."""
        return self.url.strip().rstrip("/").removesuffix("/chat/completions").removesuffix("/beta") + path
