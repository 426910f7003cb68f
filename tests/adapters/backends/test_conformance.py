from vocabridge.conformance.backend import BackendConformance


class TestAutomaton(BackendConformance):
    backend = "automaton"


class TestKbnf(BackendConformance):
    backend = "kbnf"


class TestLlguidance(BackendConformance):
    backend = "llguidance"
