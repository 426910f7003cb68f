import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["automaton", "kbnf", "llguidance"])
def test_the_demo(backend, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["demo.py", backend])
    demo = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "demo.py"))
    assert (demo["person"].age, demo["message"].tool_calls[0].name) == (34, "get_weather")
    assert (demo["captures"]["year"].group(), demo["captures"]["body"]) == ("1969", "the Moon")
    printed = capsys.readouterr().out
    assert f"{backend} wrote: '{{" in printed
    assert ", shortened" in printed
    assert "b' never' rejected" in printed
    assert demo["matcher"].can_stop
