"""Convert a model folder with llama.cpp's own script."""

import os
import subprocess
import sys

from models import llama_cpp_source


def convert(folder, path):
    source = llama_cpp_source()
    command = [sys.executable, source / "convert_hf_to_gguf.py", folder, "--outtype", "q8_0", "--outfile", path]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(source / "gguf-py")})
    return str(path)
