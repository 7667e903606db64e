from tests import lan


def test_studies_spread_over_two_machines_and_cutting_one_off_in_mid_job_loses_nothing(tmp_path):
    facts = lan.run(tmp_path)
    assert facts["networks"] == 4
    assert facts["folders"] == {name: [name] for name in lan.MACHINES}
    assert {each["worker"] for each in facts["before"] if each["outcome"] == "done"} == {"left", "right"}
    assert [(each["worker"], each["outcome"]) for each in facts["cut"]] == [
        ("left", "failed"),
        ("right", "done"),
    ]
    assert (facts["after"]["worker"], facts["after"]["outcome"]) == ("left", "done")  # plugged in again
    assert facts["outcomes"] == ["analysed"] * 8
    assert sorted(facts["in_pacs"]) == sorted(facts["sent"])
