from vocabridge.engines.pacing import Pacing


def test_only_the_lengths_of_draft_that_lose_time_are_left_out():
    pacing = Pacing()
    for _ in range(5):
        assert pacing.pays(2)
        pacing.note(0, tokens=1, seconds=1)
        pacing.note(2, tokens=3, seconds=4)
        pacing.note(9, tokens=8, seconds=7)
    assert (pacing.pays(15), sum(pacing.pays(3) for _ in range(100))) == (True, 2)
