"""gpt-oss: vLLM's own Harmony parser wraps the guard, and its xgrammar backend runs the result."""

import torch
import transformers
import xgrammar
from models import SMOLLM2
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser.harmony import _adjust_output_format
from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar

import vocabridge as vb
from vocabridge.engines.generation import Generation
from vocabridge.engines.vllm import ConstrainedRequest
from vocabridge.engines.vllm.grammars import Grammar, Spliced


def test_the_grammar_applies_to_the_final_channel():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    tokenizer.add_tokens(["<|channel|>", "<|message|>", "<|end|>", "<|start|>"])
    vocab, asked = vb.load_vocabulary(tokenizer), ConstrainedRequest(vb.Grammar.regex("7"))
    request = _adjust_output_format(ChatCompletionRequest(messages=[], **asked.extra_body()))
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=vocab.size))
    compiled = compiler.compile_structural_tag(request.structured_outputs.structural_tag)
    outer = XgrammarGrammar(vocab_size=vocab.size, matcher=xgrammar.GrammarMatcher(compiled), ctx=compiled)
    grammar = Spliced(outer, Grammar(Generation(vb.Constraint(asked.grammar, vocab).matcher())))

    def allowed_after(text):
        assert grammar.accept_tokens("request", tokenizer.encode(text))
        grammar.fill_bitmask(bitmask := torch.zeros(1, -(-vocab.size // 32), dtype=torch.int32), 0)
        return [vocab[i] for i in vb.allowed_ids(bitmask.numpy()) if i < vocab.size]

    assert len(allowed_after("<|channel|>analysis<|message|>ERROR: hm")) > 40_000
    assert allowed_after("<|end|><|start|>assistant<|channel|>final<|message|>") == [b"7"]
    assert grammar.validate_tokens(tokenizer.encode("77")) == tokenizer.encode("7")
    assert allowed_after("7") == [b"<|im_end|>"]
