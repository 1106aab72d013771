import pytest

from tests.thoughts.panel import Panel


@pytest.fixture
def panel(doors):
    return Panel(doors)
