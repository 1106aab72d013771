import numpy as np
import pytest

from bench.fit_scorer import Examples, fit
from bench.labelled import load
from st_bridge.routing.wording import weights


def test_the_shipped_weights_are_the_fit_of_the_present_scenes_and_signals():
    """If this fails, run `python -m bench.fit_scorer`."""
    examples = Examples(load("tuning"))
    shipped = weights()._asdict()
    expected = [shipped.get(section, {}).get(name, 0) for section, name in examples.features]
    # Another platform's rounding may carry a term across the smallest weight that is kept.
    assert fit(examples, np.ones_like(examples.deep)) == pytest.approx(expected, abs=0.06)
