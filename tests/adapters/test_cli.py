import json
import os
import subprocess
import sys

import pytest
import tokenizers
from models import SMOLLM2, model_folder
from tokenizer_files import gguf_file, llama3_folder, save_configs
from walks import BACKENDS

import vocabridge as vb
from vocabridge.cli import main

SCHEMA = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        captured = capsys.readouterr()
        return status, json.loads(captured.out) if "--json" in arguments else captured.out + captured.err

    return run


def test_inspect_reports_on_a_real_model(run):
    status, report = run("inspect", gguf_file("phi-3"), "--json")
    assert (status, report["encoding"], report["tokens"], report["logits"]) == (0, "sentencepiece", 32064, 32064)
    assert [eos["id"] for eos in report["eos"]] == [32000, 2, 32007]
    assert report["eos"][0]["origin"] == "tokenizer.ggml.eos_token_id"
    assert (report["prompt"]["prefix"][0]["text"], report["prompt"]["template_doubles_bos"]) == ("<s>", True)
    assert {"text": "A", "hex": "41", "ids": [68, 29909]} in report["duplicates"]
    assert "[PAD32011]" in [token["text"] for token in report["special_in_json_string"]]
    assert (report["unproducible_bytes"], report["round_trip"]["failures"]) == ([], [])

    status, text = run("inspect", gguf_file("phi-3"), "--size", 32100, "--eos", 2)
    assert status == 0
    assert all(part in text for part in ("36 are padding", '2 "</s>" from eos_ids', "would double", "safe to use"))


def test_missing_rare_bytes_are_reported_but_safe(run):
    status, report = run("inspect", model_folder(SMOLLM2), "--json")
    assert (status, report["unproducible_bytes"][:2], report["prompt"]["template_doubles_bos"]) == (0, [4, 6], False)


def test_a_vocabulary_that_loses_text_is_unsafe(run):
    status, text = run("inspect", model_folder("google-t5/t5-small"))
    assert status == 1
    assert all(part in text for part in ("UNSAFE", "dead end", '"{"', "round trip: JSON"))


def test_logits_too_narrow_for_the_text_are_unsafe(run):
    status, report = run("inspect", model_folder(SMOLLM2), "--size", 1000, "--json")
    assert (status, report["round_trip"]["failures"][0]["sample"]) == (1, "English")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("text", "outcome", "expected"),
    [("ab12", "complete", b"0123456789"), ("ab", "incomplete", b"0123456789"), ("about", "refused", b"0123456789")],
)
def test_trace_outcomes(run, backend, text, outcome, expected):
    arguments = ("--regex", "ab[0-9]+", "--text", text, "--backend", backend, "--json")
    status, report = run("trace", model_folder(SMOLLM2), *arguments)
    assert (status, report["outcome"]) == (int(outcome != "complete"), outcome)
    assert (bytes(report["expected"]["bytes"]), report["expected"]["end"]) == (expected, outcome == "complete")
    assert report["steps"][0]["allowed"] == 2  # "a" and "ab"
    if outcome == "refused":
        assert (report["refusal"]["token"], report["refusal"]["byte"], report["steps"][0]["text"]) == (0, 2, "about")


def test_trace_explains_a_refusal(run):
    _, text = run("trace", gguf_file("llama-spm"), "--choice", "é\nhelp me", "--choice", "no", "--text", "é\nhelped")
    assert 'Refused at line 2, column 5 (step 3), before "ed": the grammar does not allow it here.' in text
    assert 'Expected: " me"' in text
    _, text = run("trace", model_folder(SMOLLM2), "--regex", ".*", "--text", "a<|im_start|>")
    assert "special tokens are not text" in text
    _, text = run("trace", model_folder(SMOLLM2), "--regex", "a[éê]", "--text", "aè")
    assert 'column 2 (step 1), before "è"' in text and r'Expected after "\xc3": 0xa9-0xaa' in text


@pytest.mark.parametrize(
    ("option", "grammar"),
    [
        ("--json-schema", json.dumps(SCHEMA, indent=1)),
        ("--kbnf", "start ::= '{\"age\": ' n '}';\nn ::= #'[0-9]+';\n"),
        ("--lark", 'start: "{\\"age\\": " N "}"\nN: /[0-9]+/\n'),
        ("--gbnf", 'root ::= "{\\"age\\": " n "}"\nn ::= [0-9]+\n'),
    ],
)
def test_a_byte_order_mark_and_crlf_change_nothing(run, tmp_path, option, grammar):
    reports = []
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n")):
        (tmp_path / "grammar").write_text(grammar, encoding, newline=newline)
        (tmp_path / "text").write_text('{"age": 12}', encoding)
        files = (option, tmp_path / "grammar", "--text-file", tmp_path / "text")
        reports.append(run("trace", model_folder(SMOLLM2), *files, "--json"))
    assert reports[0] == reports[1]
    assert reports[0][1]["outcome"] == "complete"


def test_token_text_cannot_act_on_the_terminal(run, tmp_path):
    nasty = "\x1b[2J\x9b\u202e\r"
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({nasty + "!": 0, "a": 1}, []))
    tokenizer.add_tokens([nasty])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    template = "{{ raise_exception(eos_token) }}"
    save_configs(tmp_path, tokenizer_config={"eos_token": nasty + "!", "chat_template": template})
    for arguments in (
        ("inspect", tmp_path),
        ("inspect", tmp_path / nasty),
        ("trace", tmp_path, "--regex", "a", "--text", nasty),
    ):
        _, text = run(*arguments)
        assert r"\x1b[2J\x9b\u202e\r" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--regex", "(", "--text", "a"), "regex"),
        (("--lark", "absent.lark", "--text", "a"), "absent.lark"),
        (("--regex", "a", "--text", "a", "--backend", "other"), "choose one of"),
        (("--regex", "a", "--text", "\x04"), "cannot spell"),
    ],
)
def test_bad_input_exits_with_2(run, arguments, cause):
    status, text = run("trace", model_folder(SMOLLM2), *arguments)
    assert status == 2 and cause in text
    status, report = run("trace", model_folder(SMOLLM2), *arguments, "--json")
    assert status == 2 and cause in report["error"]


def test_python_m_works_on_an_ascii_terminal_and_loads_no_engine():
    command = [sys.executable, "-X", "importtime", "-m", "vocabridge", "inspect", gguf_file("deepseek-coder")]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, text=True)
    assert (done.returncode, r"\uff5cend" in done.stdout) == (0, True)
    assert not {"torch", "transformers", "llama_cpp", "gguf"} & set(done.stderr.split())


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"vocabridge {vb.__version__}\n"


def test_inspect_shows_the_format_of_tool_calls(capsys):
    assert main(["inspect", str(llama3_folder()), "--json"]) == 0
    assert r"\"parameters\": ARGUMENTS" in json.loads(capsys.readouterr().out)["tool_calls"]
