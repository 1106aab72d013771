"""Presets and skills: a card, its lore and its settings, played as one model at the gateway."""

from st_bridge.presets.preset import MODEL_PREFIX, PERSONA, SECTIONS, Preset, checked_preset
from st_bridge.presets.shelves import Presets, Shelved, Skills
from st_bridge.presets.skills import Skill

__all__ = ["MODEL_PREFIX", "PERSONA", "SECTIONS", "Preset", "Presets", "Shelved", "Skill", "Skills", "checked_preset"]
