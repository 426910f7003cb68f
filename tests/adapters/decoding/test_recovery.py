"""Real backends, wrapped so that they lie, panic or corrupt themselves."""

import pickle
from itertools import count

import pytest
from walks import BACKENDS

import vocabridge as vb
from vocabridge import backends
from vocabridge.automaton import steps
from vocabridge.conformance.backend import EOS, OTHER_EOS, PAD, VOCAB, accept, allowed, token
from vocabridge.conformance.faults import Panic, faulty_backend


@pytest.fixture(params=BACKENDS)
def faulty(request):
    def matcher(pattern, **faults):
        return vb.Constraint(vb.Grammar.regex(pattern), VOCAB, faulty_backend(request.param, **faults)).matcher()

    return matcher


def raising(error, *calls, times=None):
    raised = count()

    def trap(*call):
        if call in calls and (times is None or next(raised) < times):
            raise error

    return trap


def test_a_token_that_the_mask_lied_about_is_banned_there_only(faulty):
    bx = token(b"bx")
    matcher = accept(faulty("abbx", lies=[bx]), ord("a"))
    assert bx in vb.allowed_ids(matcher.mask())
    with pytest.raises(vb.TokenRejected, match="its own mask"):
        matcher.accept_token(bx)
    assert allowed(matcher) == {ord("b")}
    assert accept(matcher, ord("b"), bx, EOS).result() == "abbx"


def test_validate_finds_a_lie_too(faulty):
    matcher = faulty("ab", lies=[token(b"bx")])
    assert matcher.validate([ord("a"), token(b"bx")]) == 1
    assert accept(matcher, *b"ab").can_stop


def test_lies_about_special_tokens_and_padding_never_show(faulty):
    assert allowed(faulty("a", lies=[PAD, EOS, VOCAB.size - 1])) == {ord("a")}


def test_a_panic_on_a_token_bans_it(faulty):
    matcher = accept(faulty("a[bc]", trap=raising(Panic("boom"), ("accept", ord("b")))), ord("a"))
    with pytest.raises(vb.TokenRejected, match="boom"):
        matcher.accept_token(ord("b"))
    assert allowed(matcher) == {ord("c")}
    assert allowed(accept(matcher, ord("c"))) == {EOS, OTHER_EOS}


def test_one_panic_in_a_mask_goes_unnoticed(faulty):
    assert allowed(faulty("a", trap=raising(Panic(), ("mask", None), times=1))) == {ord("a")}


def test_a_mask_that_always_panics_is_a_backend_error(faulty):
    with pytest.raises(vb.BackendError, match="boom"):
        faulty("a", trap=raising(Panic("boom"), ("mask", None))).mask()


def test_panics_in_rollback_and_fork_go_unnoticed(faulty):
    matcher = accept(faulty("a(bc|de)", trap=raising(Panic(), ("rollback", ord("b")), ("fork", ord("b")))), *b"ab")
    assert accept(matcher.fork(), ord("c")).result() == "abc"
    matcher.rollback(1)
    assert accept(matcher, *b"de").result() == "ade"


def test_an_interrupt_gets_through_and_breaks_nothing(faulty):
    matcher = faulty("ac", trap=raising(KeyboardInterrupt(), ("accept", ord("a")), times=1))
    with pytest.raises(KeyboardInterrupt):
        matcher.accept_token(ord("a"))
    assert accept(matcher, *b"ac").result() == "ac"


def test_a_panic_while_compiling_is_a_grammar_error():
    backends.BACKENDS.register("panics", lambda grammar, vocab: raising(Panic("boom"), ())())
    with pytest.raises(vb.GrammarError, match="boom"):
        vb.Constraint(vb.Grammar.regex("a"), VOCAB, "panics")


def test_a_rejection_carries_its_facts_between_processes():
    with pytest.raises(ValueError, match="special") as rejected:
        vb.Constraint(vb.Grammar.regex("a"), VOCAB).matcher().accept_token(PAD)
    copy = pickle.loads(pickle.dumps(rejected.value))
    assert (copy.token_id, copy.token_bytes, copy.position) == (PAD, b"[PAD]", 0)


def test_a_lie_that_leads_to_a_known_state_is_refused_too():
    lie = ord("t")
    backend = faulty_backend("llguidance", lies=[lie])
    matcher = vb.Constraint(vb.Grammar.json_schema({"items": {"type": "string"}}), VOCAB, backend).matcher()
    accept(matcher, *b'["a"]').reset()
    with pytest.raises(vb.TokenRejected, match="its own mask"):
        accept(matcher, *b"[true]")


def test_what_a_failed_parser_shared_is_not_used_again():
    compiled = []

    def compile_grammar(grammar, vocab):
        trap = raising(Panic("full"), ("mask", ord("a"))) if not compiled else lambda *call: None
        compiled.append(backends.BACKENDS[faulty_backend("llguidance", trap=trap)](grammar, vocab))
        return compiled[-1]

    backends.BACKENDS.register("fills up", compile_grammar)
    constraint = vb.Constraint(vb.Grammar.regex("ab+"), VOCAB, "fills up")
    assert accept(constraint.matcher(), *b"abb").result() == "abb"
    assert accept(constraint.matcher(), *b"abbb").result() == "abbb"
    assert len(compiled) == 2


def test_a_grammar_goes_to_the_first_backend_that_can_run_it():
    left_recursive = vb.Grammar.gbnf('root ::= x "a" | "b"\nx ::= root "c"')
    assert vb.Constraint(left_recursive, VOCAB).backend == "llguidance"
    with pytest.raises(vb.GrammarError, match="begin with each other"):
        vb.Constraint(left_recursive, VOCAB, "automaton")
    assert vb.Constraint(left_recursive, VOCAB, ("automaton", "kbnf")).backend == "kbnf"
    too_wide_for_kbnf = vb.Grammar.kbnf('start ::= #ex"a.{30}b" "!";')
    assert vb.Constraint(too_wide_for_kbnf, VOCAB).backend == "automaton"


def test_a_text_on_which_one_backend_gives_up_goes_on_with_another(monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS_FOR_A_TOKEN", 100)
    grammar, text = vb.Grammar.gbnf('root ::= "a" root root | "b" | ""'), b"a" * 80 + b"b" * 81
    with pytest.raises(vb.TokenRejected, match="gave up"):
        accept(vb.Constraint(grammar, VOCAB, "automaton").matcher(), *text)
    matcher = accept(vb.Constraint(grammar, VOCAB).matcher(), *text)
    assert allowed(matcher) == {EOS, OTHER_EOS}
    matcher.rollback(160)
    assert accept(matcher, *b"bb").result() == "abb"
