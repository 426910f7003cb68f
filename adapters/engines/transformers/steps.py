"""A transformers model in the middle of one sequence, where a forward pass may read a draft too."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from vocabridge.engines.runs import MAX_DRAFT
from vocabridge.vocab.errors import require

torch = require("torch", "transformers")
caches = require("transformers.cache_utils", "transformers")

_CACHE_NAMES = ("cache", "past_key_values")  # since transformers 5.24, and before it
# A draft would change what these models predict, and nothing in them says so. Some only in certain releases.
_SEE_LATER_TOKENS = {"big_bird", "cpmant", "doge", "git", "hrm_text", "megatron-bert", "moshi", "paligemma"}
_SEE_LATER_TOKENS |= {"rembert", "roformer"}
_CANNOT_GO_BACK = {"dory", "mllama", "mllama_text_model", "recurrent_gemma"}


def can_be_stepped(model: Any) -> bool:
    return (
        hasattr(caches.Cache, "is_croppable")  # before transformers 5.17, a cache does not say if it can go back
        and hasattr(model, "_update_model_kwargs_for_generation")  # private, so a release may rename it
        and not model.config.is_encoder_decoder
        and model.config.model_type not in _SEE_LATER_TOKENS | _CANNOT_GO_BACK
        and _cache_name(model) is not None
    )


def _cache_name(model: Any) -> str | None:
    network = model.get_base_model() if hasattr(model, "get_base_model") else model  # inside a PEFT adapter
    parameters = inspect.signature(type(network).forward).parameters
    return next((name for name in _CACHE_NAMES if name in parameters), None)


def _is_croppable(cache: Any) -> bool:
    """A recurrent layer, or a model's own kind of layer, may call itself croppable and yet keep other state."""
    if not isinstance(cache, caches.DynamicCache) or not cache.is_croppable:
        return False
    return all(
        type(layer).__module__ == caches.__name__ and not isinstance(layer, caches.LinearAttentionCacheLayerMixin)
        for layer in cache.layers
    )


def _rope_switch(config: Any) -> int:
    """The length from which Phi's RoPE changes for every position, or 0."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return int(rope["original_max_position_embeddings"]) + 1 if rope.get("rope_type") == "longrope" else 0


class ModelSteps:
    """The processors and stopping criteria see each real position once, in order, as they would without drafts."""

    def __init__(
        self,
        model: Any,
        prompt: Any,
        processors: Callable[..., Any],
        criteria: Callable[..., Any],
        do_sample: bool,
        model_kwargs: dict[str, Any],
    ) -> None:
        self.model, self._processors, self._criteria, self._do_sample = model, processors, criteria, do_sample
        self._ids, self._prompt_length, self._for_prompt = prompt, prompt.shape[1], model_kwargs
        self._cache_name = _cache_name(model)
        self._cache: Any = model_kwargs.get(self._cache_name or "")
        self._is_croppable = _is_croppable(self._cache)
        self._rope_switch = _rope_switch(model.config)
        self._outputs: Any = {}
        self._logits: Any = None
        self.is_stopped = False

    @property
    def can_go_back(self) -> bool:
        could_reach_the_switch = 0 <= self._rope_switch - self._ids.shape[1] <= MAX_DRAFT
        return self._is_croppable and not could_reach_the_switch

    def forward(self, draft: Sequence[int]) -> None:
        self._cache = self._outputs.get(self._cache_name, self._cache)
        if self._is_croppable:
            self._cache.activate_past_recording()  # a sliding window would drop what it goes back to
        self._outputs = self.model(**self._inputs(draft), return_dict=True)
        self._logits = self._outputs.logits[:, -len(draft) - 1 :]

    def sample(self, index: int) -> int:
        logits = self._logits[:, index].to(copy=True, dtype=torch.float32, device=self._ids.device)
        scores = self._processors(self._ids, logits)
        token = torch.multinomial(scores.softmax(-1), 1) if self._do_sample else scores.argmax(-1, keepdim=True)
        self._ids = torch.cat([self._ids, token], dim=1)
        self.is_stopped = bool(self._criteria(self._ids, None))
        return int(token)

    def go_back(self, count: int) -> None:
        if self._is_croppable:
            self._cache.crop(-count)

    def _inputs(self, draft: Sequence[int]) -> Any:
        """The model prepares them itself, as some count positions in their own way or start their cache anew."""
        ids = torch.cat([self._ids, self._ids.new_tensor([draft])], dim=1)
        options = dict(self._for_prompt)
        if added := ids.shape[1] - self._prompt_length:
            extend = self.model._update_model_kwargs_for_generation
            options = extend(self._outputs, options, is_encoder_decoder=False, num_new_tokens=added)
        if "logits_to_keep" in options:
            options["logits_to_keep"] = len(draft) + 1
        is_first = self._logits is None
        unread = None if is_first else len(draft) + 1
        return self.model.prepare_inputs_for_generation(
            ids, next_sequence_length=unread, is_first_iteration=is_first, **options
        )
