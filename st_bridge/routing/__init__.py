"""Chooses the model and thinking level for a turn. Pure."""

from st_bridge.routing.decision import Route, choose_route

__all__ = ["Route", "choose_route"]
