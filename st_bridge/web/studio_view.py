"""A chat's memory, laid out for the studio."""

from typing import Any

from st_bridge.context.layout import Layout
from st_bridge.memory import Entry
from st_bridge.memory.facts import Value
from st_bridge.memory.held import Recollections
from st_bridge.memory.persona import LAYERS, Persona, Proposal
from st_bridge.memory.summaries import Quote, Span
from st_bridge.prose import rough_tokens, shorten
from st_bridge.tools import Toolbox

MOST_SETTLED = 40  # of the proposals that need no answer


class StudioView:
    def __init__(self, toolbox: Toolbox) -> None:
        self._box, self._layers, self._story = toolbox, toolbox.layers, toolbox.layers.past.story
        self._lines = {line.key: line for line in self._story}

    def whole(self) -> dict[str, Any]:
        layers, settings = self._layers, self._layers.past.settings
        return {
            "figures": self._figures(),
            "layers": LAYERS,
            "modes": {layer: getattr(settings, f"{layer}_mode") for layer in LAYERS},
            "remember_hidden": settings.remember_hidden,
            "cast": [self._speaker(who, layers.persona(who)) for who in layers.notebook.cast or [""]],
            "facts": [
                {"subject": fact.subject, "values": [self._value(value) for value in reversed(fact.values)]}
                for fact in reversed(layers.facts)
                if fact.now.text
            ],
            "notes": [{"id": each.id, "text": each.text, "by_model": each.by_model} for each in layers.written("note")],
            "pins": [
                {**self._box.describe(line), "text": shorten(line.text, 300)} for line in layers.pins(self._story)
            ],
            "scenes": [self._scene(span) for span in layers.scenes if span.card and span.card.summary],
        }

    def _figures(self) -> dict[str, Any]:
        box, settings = self._box, self._layers.past.settings
        services, memory = box.services, box.services.memory
        chapters = services.states.load(box.user, box.chat, Layout).chapters
        boundary, summary = (
            (min(chapters[-1].boundary, len(self._story)), chapters[-1].text or "") if chapters else (0, "")
        )
        blocks = [held.block for held in services.states.load(box.user, box.chat, Recollections).held.values()]
        model = memory.meaning.model_name(settings) if settings.semantic != "off" else ""
        status = services.scenes.status(box.user, box.chat) or {}
        semantic_problem = model and memory.indexer.problems.get((box.user, box.chat))
        return {
            "messages": len(self._story),
            "prologue": len(services.archive.chat(box.user, box.chat).prologue),
            "summarised": boundary,
            # Both are rough, and so alike in kind: counting a whole archive exactly would hold up every stream.
            "original_tokens": sum(rough_tokens(line.text) for line in self._story[:boundary]),
            "memory_tokens": rough_tokens(summary + max(blocks, key=len, default="")) if summary else 0,
            "indexed": memory.recaller.progress(self._story)[0],
            "embedded": memory.recaller.embedding_progress(self._story, model)[0] if model else None,
            "problems": [*filter(None, [status.get("problem"), semantic_problem])],
        }

    def _speaker(self, who: str, persona: Persona) -> dict[str, Any]:
        waiting = [each for each in persona.proposals if each.status == "waiting"]
        settled = [each for each in persona.proposals if each.status != "waiting"][-MOST_SETTLED:]
        return {
            "who": who,
            "name": persona.seed.name,
            "values": persona.values,
            "anchor": self._box.anchor(who),
            "own_anchor": self._layers.anchor_text(who) or "",
            "proposals": [self._proposal(each) for each in [*reversed(waiting), *reversed(settled)]],
        }

    def _proposal(self, proposal: Proposal) -> dict[str, Any]:
        return {**vars(proposal), "evidence": self._quote(proposal.evidence)}

    def _quote(self, quote: Quote) -> dict[str, Any]:
        return {**self._box.describe(self._lines[quote.message]), "text": quote.text}

    def _value(self, value: Value) -> dict[str, Any]:
        source = value.source
        if isinstance(source, Entry):
            return {"text": value.text, "by": "model" if source.by_model else "player"}
        return {"text": value.text, "quote": self._quote(source)}

    def _scene(self, span: Span) -> dict[str, Any]:
        assert span.card
        return {
            "first": self._box.describe(self._story[span.start]),
            "last": self._box.describe(self._story[span.end - 1]),
            "headline": span.card.headline,
            "summary": span.card.summary,
            "quotes": [self._quote(quote) for quote in span.card.quotes],
        }
