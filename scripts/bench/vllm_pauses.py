"""The longest pause that 32 streaming clients see on a real vLLM server, while another sends a costly grammar."""

import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

from vllm_cpu import ENVIRONMENT

os.environ.update(ENVIRONMENT)  # before anything imports vLLM
os.environ["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)

import openai
from matrix import build_model, byte_level
from vllm_server import serving

import vocabridge as vb
from vocabridge.engines.vllm import MIDDLEWARE, ConstrainedRequest

CLIENTS = 32
QUIET_SECONDS = 3


def rules(count):
    return vb.Grammar.kbnf("".join(f'start ::= "w{n}" #"[a-z]{{{n % 9}}}{n}";' for n in range(count)))


COSTLY = {
    "5,000 properties": ConstrainedRequest(
        vb.Grammar.json_schema({"properties": {f"k{n}": {"maxLength": n} for n in range(5000)}})
    ),
    "3,000 KBNF rules": ConstrainedRequest(rules(3000)),
    "1,000 KBNF rules with backend='kbnf'": ConstrainedRequest(rules(1000), "kbnf"),
}


def keep_streaming(client, is_done):
    """For each gap between two chunks of a stream, when it began and when it ended."""
    gaps, body = [], {"structured_outputs": {"regex": "[a-z]{2000}"}}
    create = client.completions.with_streaming_response.create  # which spends no time on parsing chunks
    while not is_done.is_set():
        with create(model="tiny", prompt="Go", max_tokens=100, stream=True, extra_body=body) as response:
            gaps += pairwise([time.perf_counter() for line in response.iter_lines() if line])
    return gaps


def send(client, request):
    try:
        client.completions.create(model="tiny", prompt="Go", max_tokens=1, extra_body=request.extra_body())
    except openai.BadRequestError:
        return "refused"
    return "served"


def timed(action, *arguments):
    return time.perf_counter(), action(*arguments), time.perf_counter()


def measure(client):
    is_done, spans = threading.Event(), {}
    with ThreadPoolExecutor(CLIENTS) as pool:
        streams = [pool.submit(keep_streaming, client, is_done) for _ in range(CLIENTS)]
        try:
            time.sleep(2 * QUIET_SECONDS)
            spans["nothing"] = timed(time.sleep, QUIET_SECONDS)
            for name, request in COSTLY.items():
                spans[name] = timed(send, client, request)
                time.sleep(QUIET_SECONDS)
        finally:
            is_done.set()
    gaps = [gap for stream in streams for gap in stream.result()]
    for name, (start, outcome, end) in spans.items():
        pauses = sorted(1000 * (last - first) for first, last in gaps if first < end and last > start)
        median = pauses[len(pauses) // 2]
        print(f"Beside {name}, {outcome or 'timed'} in {end - start:.1f} s:", end=" ")
        print(f"median pause {median:.0f} ms, longest {pauses[-1]:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model = str(build_model(byte_level, Path(folder)))
        options = {"worker_cls": "timed_worker.TimedWorker", "max_num_seqs": CLIENTS + 1, "served_model_name": "tiny"}
        with serving(model, middleware=MIDDLEWARE, **options) as client:
            measure(client)
