import http.server
import json
import os
import socket
import subprocess
import sys
import threading

import pytest
from models import SMOLLM2, model_folder
from tokenizer_files import gguf_file

import vocabridge as vb

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 17\n"


def test_an_unknown_object_is_named():
    with pytest.raises(vb.VocabularyError, match=r"from a float.*transformers"):
        vb.load_vocabulary(1.5)


def test_missing_and_broken_files_are_named(tmp_path):
    with pytest.raises(vb.VocabularyError, match=r"tokenizer\.json does not exist"):
        vb.load_vocabulary(str(tmp_path / "tokenizer.json"))
    with pytest.raises(vb.VocabularyError, match="found no tokenizer"):
        vb.load_vocabulary(tmp_path)
    (tmp_path / "tokenizer.json").write_text('{"model":')
    with pytest.raises(vb.VocabularyError, match=r"tokenizer\.json is not"):
        vb.load_vocabulary(tmp_path)


def test_a_malformed_model_name_is_named():
    with pytest.raises(vb.VocabularyError, match="no/such/folder"):
        vb.load_vocabulary("no/such/folder")


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer.model", "tekken.json", "model.gguf"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"<!DOCTYPE html>", "starts with"),
        (b"\x89PNG", "is not a"),
    ],
)
def test_wrong_files_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(vb.VocabularyError, match=f"{name}.*{cause}"):
            vb.load_vocabulary(source)


def test_a_wordpiece_folder_is_refused(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n##a\n")
    for source in (tmp_path, tmp_path / "vocab.txt"):
        with pytest.raises(vb.VocabularyError, match=r"vocab\.txt.*WordPiece"):
            vb.load_vocabulary(source)


def test_a_file_is_read_once_until_it_changes(tmp_path):
    (path := tmp_path / "ranks").write_text("YQ== 0\n")
    vocab = vb.load_vocabulary(path, eos_ids=1)
    (tmp_path / "unrelated.log").touch()
    assert vb.load_vocabulary(str(path), eos_ids=1) is vocab
    path.write_text("YWJjZA== 0\n")
    assert vb.load_vocabulary(path, eos_ids=1)[0] == b"abcd"


def run(program, cwd, **environment):
    command = [sys.executable, "-c", "import vocabridge as vb\n" + program]
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


PLUGIN = """
from vocabridge import Vocabulary
class Tokenizer: pass
def crash(source): raise KeyError("oops")
def load_file(path): return Vocabulary(path.read_bytes().split(), 0) if path.suffix == ".words" else None
"""
ENTRY_POINTS = """
[vocabridge.loaders]
plugin = plugin:crash
[vocabridge.file_loaders]
absent = missing:load
crashing = plugin:crash
words = plugin:load_file
"""
USE_PLUGINS = """
import plugin
for source in ("model.words", "ranks", plugin.Tokenizer(), "plugin.py"):
    try:
        print(list(vb.load_vocabulary(source, eos_ids=0)))
    except vb.VocabularyError as error:
        print(error)
"""


def test_plugins_claim_files_and_break_only_themselves(tmp_path):
    (metadata := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    for name, text in {"plugin.py": PLUGIN, "model.words": "</s> a", "ranks": "YQ== 0\n"}.items():
        (tmp_path / name).write_text(text)
    claimed, builtin, crashed, unclaimed = run(USE_PLUGINS, tmp_path)
    assert (claimed, builtin) == ("[b'</s>', b'a']", "[b'a']")
    assert "'plugin' failed" in crashed and "oops" in crashed
    assert all(cause in unclaimed for cause in ("plugin.py is not a", "'absent'", "'crashing'"))


@pytest.mark.slow
def test_a_live_tokenizer_loads_when_the_hub_never_answers(tmp_path):
    program = f"""
import transformers
tokenizer = transformers.AutoTokenizer.from_pretrained({str(model_folder(SMOLLM2))!r})
tokenizer.name_or_path = {SMOLLM2!r}  # as if loaded by name, with nothing else of the model cached
tokenizer.init_kwargs.update(is_local=False, local_files_only=False, vocab_file=None, tokenizer_file=None)
print(vb.load_vocabulary(tokenizer).eos_ids)
"""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert run(program, tmp_path, HF_ENDPOINT=endpoint, HF_HUB_CACHE=str(tmp_path)) == ["(2,)"]


@pytest.mark.slow
def test_a_gguf_by_name_is_read_without_downloading_its_weights(tmp_path):
    header, size, served = gguf_file("llama-spm").read_bytes(), 10**10, []
    entry = {"type": "file", "path": "m.gguf", "size": size, "oid": "0" * 40}

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith("m.gguf"):
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                served.append(last - first)
                self.answer(206, header[first : last + 1].ljust(last + 1 - first))
            else:
                listing = "/tree/" in self.path or "/paths-info/" in self.path
                self.answer(200, json.dumps([entry] if listing else {"id": "me/model", "sha": "0" * 40}).encode())

        do_POST = do_GET

        def do_HEAD(self):
            self.answer(404, b"")

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Error-Code", "EntryNotFound" * (status == 404))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        try:
            assert run("print(len(vb.load_vocabulary('me/model')))", tmp_path, **environment) == ["32000"]
        finally:
            server.shutdown()
    assert sum(served) < size / 100
