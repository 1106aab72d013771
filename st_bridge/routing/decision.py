"""Rules first, then the scene's score against a threshold that leans towards the lane that is already cached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from st_bridge.ledger import Rate
from st_bridge.ledger.money import spell
from st_bridge.prose import find_word
from st_bridge.providers import Call, Thinking, prefill_of
from st_bridge.routing.score import WINDOW, Said, score_scene
from st_bridge.settings import Settings
from st_bridge.story import Line
from st_bridge.turn import Turn

Name = Literal["deep", "fast"]
OTHER: dict[Name, Name] = {"deep": "fast", "fast": "deep"}

# A switch that re-reads fewer tokens than FREE costs about as much as a reply, and is left to the score. Past that,
# the score must clear the threshold by a growing part of the way to certainty: half of MOST_LEAN at HALF_LEAN tokens.
FREE_TOKENS, HALF_LEAN_TOKENS, MOST_LEAN = 2_000, 8_000, 0.4
USUAL_THOUGHT_TOKENS = 600
CALIBRATION_STEP, LOWEST, HIGHEST = 0.04, 0.05, 0.95


@dataclass(frozen=True)
class Route:
    name: Literal["deep", "fast", "off"]
    model: str
    thinking: Thinking
    reason: str = ""


@dataclass(frozen=True)
class Price:
    """What this turn's prompt would be billed as on one route."""

    warm_tokens: int
    cold_tokens: int
    rate: Rate | None

    def cost(self, output_tokens: int = 0) -> Decimal | None:
        return self.rate.cost(self.warm_tokens, self.cold_tokens, output_tokens) if self.rate else None


class LastRoute(BaseModel):
    """Kept for each chat."""

    answered: int = 0  # the key of the message that it answered
    name: Name | None = None
    reason: str = ""


class Calibration(BaseModel):
    """Kept for each card that has a wanted share of deep turns."""

    threshold: float | None = None


@dataclass(frozen=True)
class Situation:
    turn: Turn
    settings: Settings
    story: Sequence[Line]
    call: Call  # with the planned messages
    price: Callable[[Call], Price]
    last: LastRoute
    calibration: Calibration


@dataclass(frozen=True)
class Decision:
    route: Route
    last: LastRoute
    calibration: Calibration


def decide(given: Situation) -> Decision:
    turn, call = given.turn, given.call
    if not call.can_switch_thinking or (given.settings.route == "off" and turn.force_thinking is None):
        reason = "left to your own settings" if call.can_switch_thinking else "this model has no thinking switch"
        route = Route("off", call.model, call.thinking, reason)
        return Decision(_noting_prefill(route, call), given.last, given.calibration)
    router = _Router(given)
    name, reason = router.choose()
    route = _noting_prefill(replace(router.routes[name], reason=reason), call)
    # One deep re-swipe does not make every further swipe deep.
    is_passing = turn.is_aside or (router.is_repeat and turn.force_thinking is not None)
    last = given.last if is_passing else LastRoute(answered=router.answered, name=name, reason=router.grounds or reason)
    return Decision(route, last, router.calibration)


def _noting_prefill(route: Route, call: Call) -> Route:
    if route.thinking != "off" and prefill_of(replace(call, thinking=route.thinking)) == "reply":
        return replace(route, reason=f"{route.reason}; a prefill prevented thinking")
    return route


class _Router:
    def __init__(self, given: Situation) -> None:
        self.given, self.turn, self.settings = given, given.turn, given.settings
        self.calibration = given.calibration
        self.grounds = ""  # the reason without what was paid for it, for later swipes to show
        call, settings = given.call, given.settings
        effort = self.turn.effort if settings.deep_effort == "own" else settings.deep_effort
        self.routes: dict[Name, Route] = {
            "fast": Route("fast", settings.fast_model or call.model, settings.fast_effort),
            "deep": Route("deep", settings.deep_model or call.model, effort),
        }
        self.prices = {
            name: given.price(replace(call, model=route.model, thinking=route.thinking))
            for name, route in self.routes.items()
        }
        # A message that is being continued is not what the reply answers.
        self.story = given.story[: -1 if self.turn.kind == "continue" else None]
        self.answered = self.story[-1].key if self.story else 0
        self.is_repeat = bool(given.last.name) and given.last.answered == self.answered

    def choose(self) -> tuple[Name, str]:
        settings, last = self.settings, self.given.last
        if self.turn.force_thinking is not None:
            return ("deep", "you asked for it") if self.turn.force_thinking else ("fast", "you asked for it")
        if self.turn.is_aside and settings.route != "fast":
            return self._cheaper(USUAL_THOUGHT_TOKENS), "the cheaper lane"
        if settings.route in ("deep", "fast"):
            return "deep" if settings.route == "deep" else "fast", "always, for this card"
        if last.name and (self.is_repeat or (self.story and self.story[-1].role == "tool")):
            return last.name, last.reason
        name, reason = self._by_rule() or self._by_score()
        self.grounds = reason
        deep = replace(self.given.call, thinking=self.routes["deep"].thinking)
        if name == "deep" and prefill_of(deep) == "reply" and self._cheaper(0) == "fast":
            return "fast", f"{reason}, but a prefill prevented thinking"
        return name, reason + self._switching(name)

    def _by_rule(self) -> tuple[Name, str] | None:
        call = self.given.call
        if call.endpoint.added_fields.keys() & {"thinking", "reasoning_effort"}:
            return "deep" if call.thinks else "fast", "set in your Custom source's body"
        # Without thinking, the model would finish such a thought inside its reply.
        if prefill_of(replace(call, thinking="high")) == "open thought":
            return "deep", "the prefill opens a thought"
        line = self.story[-1].text if self.story else ""
        lists: dict[Name, Sequence[str]] = {"deep": self.settings.deep_words, "fast": self.settings.fast_words}
        for name, words in lists.items():
            if word := next((each for each in words if find_word(line, each)), None):
                return name, f"the topic word “{word}”"
        tokens, limit = (
            self.prices["fast"].warm_tokens + self.prices["fast"].cold_tokens,
            self.settings.deep_from_tokens,
        )
        return ("deep", f"the prompt is over {limit:,} tokens") if limit and tokens > limit else None

    def _by_score(self) -> tuple[Name, str]:
        recent = [line for line in self.story[-WINDOW:] if line.role != "tool"]
        score = score_scene(
            [Said("user" if each.role == "user" else "assistant", each.name, each.text) for each in recent]
        )
        share = self.settings.deep_share
        threshold = self.settings.threshold if share is None else self.calibration.threshold or self.settings.threshold
        wanted: Name = "deep" if score.value >= threshold else "fast"
        reason = ", ".join(score.reasons) if (score.value >= 0.5) == (wanted == "deep") else "by your threshold"
        name = wanted
        lean = self._lean(wanted) if self.settings.weigh_cache else 0
        if abs(score.value - threshold) < lean * (1 - threshold if wanted == "deep" else threshold):
            name, reason = OTHER[wanted], f"a close call, and {self._price_of(wanted, 'switching would cost')}"
        if share is not None:
            # Each deep turn raises the bar and each fast one lowers it, which balances out at the wanted share.
            moved = threshold + CALIBRATION_STEP * ((name == "deep") - share / 100)
            self.calibration = Calibration(threshold=min(max(moved, LOWEST), HIGHEST))
        return name, reason

    def _extra_tokens(self, name: Name) -> int:
        """How many more tokens this route would have to read afresh than the other."""
        return self.prices[name].cold_tokens - self.prices[OTHER[name]].cold_tokens

    def _lean(self, wanted: Name) -> float:
        extra = max(self._extra_tokens(wanted) - FREE_TOKENS, 0)
        return MOST_LEAN * extra / (extra + HALF_LEAN_TOKENS)

    def _price_of(self, name: Name, words: str) -> str:
        extra, rate = self._extra_tokens(name), self.prices[name].rate
        if rate is None:
            return f"{words} {extra:,} uncached tokens"
        return f"{words} {spell(rate.cost(0, extra, 0) - rate.cost(extra, 0, 0), self.settings.currency)}"

    def _switching(self, name: Name) -> str:
        return f"; {self._price_of(name, 'switching cost')}" if self._extra_tokens(name) > FREE_TOKENS else ""

    def _cheaper(self, thought_tokens: int) -> Name:
        deep, fast = self.prices["deep"].cost(thought_tokens), self.prices["fast"].cost()
        if deep is None or fast is None:
            return "deep" if self._extra_tokens("fast") > 4 * thought_tokens else "fast"
        return "deep" if deep < fast else "fast"
