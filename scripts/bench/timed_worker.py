"""A vLLM worker whose forward pass takes as long as one on a GPU. Interpreted kernels take seconds, and hide pauses."""

import time

from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, ModelRunnerOutput
from vllm_worker import Worker

from vocabridge import allowed_ids

PASS_SECONDS = 0.02


class TimedWorker(Worker):
    def execute_model(self, scheduler_output):
        if not scheduler_output.total_num_scheduled_tokens:
            return EMPTY_MODEL_RUNNER_OUTPUT
        time.sleep(PASS_SECONDS)
        return None  # so vLLM asks for samples

    def sample_tokens(self, grammar_output):
        """The first token that each mask allows."""
        requests = grammar_output.structured_output_request_ids
        tokens = [[int(allowed_ids(row[:8])[0])] for row in grammar_output.grammar_bitmask[: len(requests)]]
        return ModelRunnerOutput(req_ids=requests, sampled_token_ids=tokens)
