import shutil

import pytest
import tokenizers
import transformers
from exllama_cpu import v2_tokenizer, v3_tokenizer
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from models import SMOLLM2, llama_cpp_source, model_folder
from tokenizer_files import (
    chat_template,
    gguf_file,
    llama,
    llama3_folder,
    llama_config,
    mistral_file,
    save_configs,
)

import vocabridge as vb
from vocabridge.prompts.jinja import render
from vocabridge.vocab.prompt_rule import PromptRule

MESSAGES = [
    {"role": "user", "content": "Hi, 猫 <3"},
    {"role": "assistant", "content": "Hello!"},
    {"role": "user", "content": "When did it end?"},
]
TOOL = {"name": "näh", "description": "a < b", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": TOOL}]


def every_route(folder, gguf=None):
    routes = [transformers.AutoTokenizer.from_pretrained(folder), v2_tokenizer(folder), v3_tokenizer(folder), folder]
    return [*routes, llama(gguf)] if gguf else routes


@pytest.fixture(scope="module")
def llama3():
    return every_route(llama3_folder(), gguf_file("llama-bpe"))


@pytest.mark.parametrize(
    ("rule", "ids", "expected"),
    [
        (PromptRule(1, (1,)), [7], [1, 7]),
        (PromptRule(1, (1,)), [1, 7, 2, 1, 7], [1, 7, 2, 1, 7]),
        (PromptRule(1, (1,)), [1, 1, 7], [1, 7]),
        (PromptRule(1, (1,)), [], [1]),
        (PromptRule(1), [7], [7]),
        (PromptRule(1), [1, 1, 7], [1, 7]),
        (PromptRule(suffix=(2,)), [7, 2, 7], [7, 2, 7, 2]),
        (PromptRule(suffix=(2,)), [7, 2, 2], [7, 2]),
        (PromptRule(2, (2,), (2,)), [], [2, 2]),
        (PromptRule(1, (1, 5), (2, 6)), [7], [1, 5, 7, 2, 6]),
        (PromptRule(1, (1, 5), (2, 6)), [1, 5, 7, 2, 6], [1, 5, 7, 2, 6]),
    ],
)
def test_the_rule(rule, ids, expected):
    assert rule.apply(ids) == rule.apply(expected) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "writes_bos"),
    [
        ("google-gemma-2-2b-it", True),
        ("meta-llama-Llama-3.1-8B-Instruct", True),
        ("mistralai-Mistral-Nemo-Instruct-2407", True),
        ("Qwen-Qwen2.5-7B-Instruct", False),
        ("microsoft-Phi-3.5-mini-instruct", False),
    ],
)
def test_every_engine_gives_one_bos_whatever_the_template_writes(llama3, name, writes_bos):
    template = chat_template(name)
    text = llama3[0].apply_chat_template(MESSAGES, chat_template=template, add_generation_prompt=True, tokenize=False)
    naive = llama3[0].encode(text)
    assert naive.count(128000) == 1 + writes_bos
    for tokenizer in llama3:
        assert vb.encode_chat(tokenizer, MESSAGES, chat_template=template) == naive[writes_bos:]
        assert vb.encode_prompt(tokenizer, text) == naive[writes_bos:]


@pytest.mark.slow
def test_a_model_without_bos_gets_none_from_any_engine(smollm2_gguf):
    routes = every_route(model_folder(SMOLLM2), smollm2_gguf)
    chat = routes[0].apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
    for tokenizer in routes:
        assert (vb.encode_chat(tokenizer, MESSAGES), vb.encode_prompt(tokenizer, "hi")) == (
            chat,
            routes[0].encode("hi"),
        )


@pytest.mark.slow
def test_a_sentencepiece_model_through_every_engine(tmp_path):
    shutil.copy(mistral_file("tokenizer.model.v1"), tmp_path / "tokenizer.model")
    tokenizer = transformers.LlamaTokenizer.from_pretrained(tmp_path, add_bos_token=True)
    tokenizer.chat_template = chat_template("mistralai-Mistral-Nemo-Instruct-2407")
    tokenizer.save_pretrained(tmp_path)
    routes = every_route(save_configs(tmp_path, config=llama_config(vocab_size=32000, eos_token_id=2)))
    chat = routes[0].apply_chat_template(MESSAGES)["input_ids"]
    assert (chat[0], chat.count(1), chat.count(2)) == (1, 1, 1)
    assert [vb.encode_chat(route, MESSAGES) for route in routes] == [chat] * 4


@pytest.mark.slow
@pytest.mark.parametrize(("name", "bos"), [("gemma-4", 2), ("phi-3", 1), ("command-r", 5), ("qwen2", None)])
def test_a_ggufs_own_template(name, bos):
    model = llama(gguf_file(name))
    eos_text, bos_text = map(model._model.token_get_text, (model.token_eos(), model.token_bos()))
    text = Jinja2ChatFormatter(model.metadata["tokenizer.chat_template"], eos_text, bos_text)(messages=MESSAGES).prompt
    ids = vb.encode_chat(model, MESSAGES)
    assert ids == model.tokenize(text.encode(), add_bos=False, special=True)
    assert (ids[0], ids.count(bos)) == (bos, 1) if bos else model.token_bos() not in ids


@pytest.mark.slow
def test_the_sandbox_renders_real_templates_as_transformers_does():
    from transformers.utils.chat_template_utils import render_jinja_template

    compared = 0
    for path in (llama_cpp_source() / "models" / "templates").glob("*.jinja"):
        template = path.read_text(encoding="utf-8")
        for tools in (None, TOOLS):
            variables = {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True, "tools": tools}
            try:
                [[expected], _] = render_jinja_template([MESSAGES], chat_template=template, **variables)
            except Exception:  # this template wants other input, such as audio
                continue
            assert render(template, {"messages": MESSAGES, **variables}) == expected, path.name
            compared += 1
    assert compared > 130


@pytest.mark.parametrize(("name", "opening"), [("google-t5/t5-small", []), ("FacebookAI/xlm-roberta-base", [0])])
@pytest.mark.slow
def test_an_automatic_eos_comes_once(name, opening):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    expected = [*opening, *tokenizer.encode("hi", add_special_tokens=False), tokenizer.eos_token_id]
    for source in (tokenizer, name):
        assert vb.encode_prompt(source, "hi") == vb.encode_prompt(source, "hi</s>") == expected


def test_a_slow_tokenizer():
    tokenizer = transformers.ByT5Tokenizer()
    assert vb.encode_prompt(tokenizer, "a</s>") == vb.encode_prompt(tokenizer, "a") == tokenizer.encode("a")


@pytest.fixture
def folder(tmp_path):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"<s>": 0, "</s>": 1, "a": 2, "b": 3}, []))
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    templates = [{"name": "default", "template": "{{ 'a' }}"}, {"name": "tool_use", "template": "{{ eos_token }}"}]
    config = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True, "chat_template": templates}
    return save_configs(tmp_path, tokenizer_config=config)


def test_the_configs_bos_flag_and_named_templates_count_on_every_route(folder):
    for source in (folder, transformers.PreTrainedTokenizerFast.from_pretrained(folder)):
        assert vb.encode_chat(source, MESSAGES) == [0, 2]
        assert vb.encode_chat(source, MESSAGES, tools=TOOLS) == [0, 1]
        assert vb.encode_chat(source, MESSAGES, chat_template="tool_use") == [0, 1]


def test_a_template_file_outranks_the_config(folder):
    (folder / "chat_template.jinja").write_text("{{ word }}\n", encoding="utf-8-sig", newline="\r\n")
    assert vb.encode_chat(folder, MESSAGES, word="b") == [0, 3]


def test_a_tokenizers_leftover_settings_are_neither_used_nor_changed(folder):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(1)
    tokenizer.enable_padding(length=9)
    tokenizer.encode_special_tokens = True
    before = tokenizer.to_str()
    assert vb.encode_prompt(tokenizer, "a</s>b") == [2, 1, 3]
    assert (tokenizer.to_str(), tokenizer.encode_special_tokens) == (before, True)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% if %}", "cannot render"),
        ("rag", "no chat template named 'rag'"),
    ],
)
def test_bad_templates_are_named(folder, template, cause):
    with pytest.raises(vb.UsageError, match=cause):
        vb.encode_chat(folder, MESSAGES, chat_template=template)


def test_bad_arguments_are_named(folder):
    for function, source, argument, cause in [
        (vb.encode_prompt, folder, MESSAGES, "use encode_chat"),
        (vb.encode_prompt, folder, "\ud800", "not valid Unicode"),
        (vb.encode_prompt, gguf_file("llama-spm"), "hi", "vocab_only"),
        (vb.encode_chat, folder, "hi", "list of dicts"),
        (vb.encode_chat, model_folder("gpt2"), MESSAGES, "no chat template"),
    ]:
        with pytest.raises(vb.UsageError, match=cause):
            function(source, argument)
