"""Settings that run vLLM on a CPU, on loopback only and with no usage reports."""

from pathlib import Path

from vocabridge.engines.vllm import SCHEDULER

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOOPBACK_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "PYTHONPATH": str(Path(__file__).parent),
    # The engine shares the test's process, so that it finds the faulty backends which tests register.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}

OPTIONS = {
    "dtype": "float32",
    "enforce_eager": True,
    "max_model_len": 128,
    "max_num_seqs": 4,
    "worker_cls": "vllm_worker.Worker",
    "compilation_config": {"custom_ops": ["none"]},
    "scheduler_cls": SCHEDULER,
}
