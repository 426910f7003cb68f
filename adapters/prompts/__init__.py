"""Prompts as token IDs, with the model's BOS and automatic EOS exactly once."""

from collections.abc import Mapping, Sequence
from typing import Any

from vocabridge.errors import Error, UsageError
from vocabridge.loaders import load_table
from vocabridge.prompts.conversation import for_template, tool_for_template
from vocabridge.vocab.table import TokenTable


def encode_prompt(tokenizer: Any, text: str) -> list[int]:
    """Encode a prompt, whether or not a template has already written BOS into it.

    Spellings of special tokens become those tokens. The model's own metadata decides what is added.
    """
    if not isinstance(text, str):
        raise UsageError(f"a prompt must be a str, not a {type(text).__name__}; for messages, use encode_chat")
    table = load_table(tokenizer)
    return table.prompt_rule.apply(_encode(table, text))


def encode_chat(
    tokenizer: Any,
    messages: Sequence[Mapping[str, Any]],
    *,
    add_generation_prompt: bool = True,
    chat_template: str | None = None,
    **variables: Any,
) -> list[int]:
    """Render messages with the model's chat template, and encode them as `encode_prompt` does.

    `chat_template` is Jinja text to use instead, or the name of another of the model's templates.
    `variables`, such as `tools` or `enable_thinking`, go to the template.
    """
    if not (isinstance(messages, Sequence) and messages and all(isinstance(each, Mapping) for each in messages)):
        raise UsageError(f"messages must be a non-empty list of dicts with a role and content, not {messages!r:.80}")
    table = load_table(tokenizer)
    rendered = render_chat(table, messages, chat_template, add_generation_prompt=add_generation_prompt, **variables)
    return table.prompt_rule.apply(_encode(table, rendered) if isinstance(rendered, str) else rendered)


def render_chat(
    table: TokenTable, messages: Sequence[Mapping[str, Any]], template: str | None = None, /, **variables: Any
) -> str | list[int]:
    """Text, or IDs from a tokenizer that has no text form for chats."""
    try:
        own = table.render_chat if template is None else None
        messages = list(map(for_template, messages))
        if variables.get("tools"):
            variables["tools"] = [
                tool_for_template(tool, takes_functions=own is not None) for tool in variables["tools"]
            ]
        if own:
            return own(messages, **variables)
        from vocabridge.prompts.jinja import render

        source = _template(table, template, has_tools=variables.get("tools") is not None)
        return render(source, {**table.template_tokens, "messages": messages, **variables})
    except Error:
        raise
    except Exception as error:  # a template is a program, and may raise anything
        raise UsageError(f"the chat template cannot render these messages: {error}") from error


def _template(table: TokenTable, choice: str | None, has_tools: bool) -> str:
    if choice is None:
        choice = "tool_use" if has_tools and "tool_use" in table.templates else "default"
    source = table.templates.get(choice, choice)
    if "{" not in source:
        raise UsageError(
            f"the model has no chat template named {choice!r} (it has {sorted(table.templates)}); "
            "pass Jinja text as chat_template, or use encode_prompt"
        )
    return source


def _encode(table: TokenTable, text: str) -> list[int]:
    if table.encode is None:
        raise UsageError(
            "this source lists its tokens, but cannot split text into them; pass the engine's loaded tokenizer "
            "(for a GGUF file, llama_cpp.Llama(path, vocab_only=True))"
        )
    try:
        text.encode()
    except UnicodeError as error:
        raise UsageError(f"the prompt is not valid Unicode: {error}") from None
    return table.encode(text)
