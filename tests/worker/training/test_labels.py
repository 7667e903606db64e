import pytest

from worker.training.data.labels import DataError, Labels, read_points

HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm"


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n1.2,1,2,3,4.5\n",
        f"\ufeff{HEADER}\r\n1.2,1,2,3,4.5\r\n,,,,\r\n\r\n",
        'diameter_mm, note, seriesuid, coordX, coordY, coordZ \n4.5, "a, b", 1.2 , 1, 2, 3',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert {uid: rows.tolist() for uid, rows in read_points(tmp_path / "t.csv", "diameter_mm").items()} == {
        "1.2": [[1, 2, 3, 4.5]]
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER.replace(",", ";"), "between commas"),
        (f"{HEADER}\n1.2,1,2,3,4,5", "line 2: more values"),
        (f"{HEADER}\n1.2,1,2,3", "line 2"),
        (f"{HEADER}\n1.2,1,2,3,4 mm", "line 2.*4 mm"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        read_points(tmp_path / "t.csv", "diameter_mm")


def test_a_patient_may_be_in_one_split_only(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/split.csv").write_text("patient_id,split\nA,train\nA,validation\n")
    with pytest.raises(DataError, match="A in more than one"):
        Labels(tmp_path).patients("train")
