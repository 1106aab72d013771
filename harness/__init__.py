"""A real SillyTavern, the sandbox provider and Chromium, as the demo, the browser tests and the benchmarks run them."""

from harness.browser import launch_chromium, open_tavern
from harness.provider import Provider
from harness.tavern import Tavern

__all__ = ["Provider", "Tavern", "launch_chromium", "open_tavern"]
