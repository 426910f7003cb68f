from vocabridge.conformance.backend import BackendConformance


class TestKbnf(BackendConformance):
    backend = "kbnf"


class TestLlguidance(BackendConformance):
    backend = "llguidance"
