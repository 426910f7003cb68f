import pytest
from gguf_models import convert
from models import SMOLLM2, model_folder

# These run only where they are named: some engines need older libraries than the others.
collect_ignore = ["vllm", "sglang", "rwkv"]


@pytest.fixture(scope="session")
def smollm2_gguf(tmp_path_factory):
    return convert(model_folder(SMOLLM2, weights=True), tmp_path_factory.mktemp("gguf") / "model.gguf")
