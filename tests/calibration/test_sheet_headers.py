import pytest

from goldgate.calibration.labels import read_labels
from goldgate.calibration.sheet import SampleKey, Sheet


@pytest.mark.parametrize("headers", ["CASE,LABEL,RUN,SAMPLE_KEY", "Case,Label,Run,Sample Key"])
def test_a_sheet_with_retyped_headers_is_still_a_weighted_sample(project, headers):
    key = SampleKey(b"abcd", 0, 0, 9).key()
    found = read_labels(project.write("sheet.csv", f"{headers}\na,yes,r1,{key}\n"))
    assert (type(found), found.run) == (Sheet, "r1")
