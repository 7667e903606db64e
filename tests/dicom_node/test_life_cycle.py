from tests import life_cycle


def test_no_invariant_breaks_whatever_the_hospital_does():
    covered = life_cycle.run(examples=12, seed=1)
    assert covered["studies"] >= 50
    assert all(covered[each] for each in ("corrections", "second patients", "PACS faults", "analyses"))
    assert covered["verified results"]
