import pytest
from gguf_models import convert
from models import SMOLLM2, model_folder

# vLLM's pins conflict with the other engines', so its tests run only where they are named: in its own environment.
collect_ignore = ["vllm"]


@pytest.fixture(scope="session")
def smollm2_gguf(tmp_path_factory):
    return convert(model_folder(SMOLLM2, weights=True), tmp_path_factory.mktemp("gguf") / "model.gguf")
