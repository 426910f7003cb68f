import runpy
from pathlib import Path

import jsonschema
import pytest


@pytest.mark.slow
def test_the_demo(capsys):
    demo = runpy.run_path(Path(__file__).parents[1] / "scripts" / "demo.py")
    jsonschema.validate(demo["place"], demo["SCHEMA"])
    assert (demo["captures"]["year"].group(), demo["captures"]["body"]) == ("1969", "the Moon")
    assert "b' never' rejected" in capsys.readouterr().out
    assert demo["matcher"].can_stop
