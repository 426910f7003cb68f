import pytest
from gguf_models import convert
from models import SMOLLM2, model_folder

# The servers' pins conflict with the other engines', so their tests run only where they are named.
collect_ignore = ["vllm", "sglang"]


@pytest.fixture(scope="session")
def smollm2_gguf(tmp_path_factory):
    return convert(model_folder(SMOLLM2, weights=True), tmp_path_factory.mktemp("gguf") / "model.gguf")
