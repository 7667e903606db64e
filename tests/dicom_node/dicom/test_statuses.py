import pytest

from dicom_node.dicom.remote import Answer, Receipt

FAILURES = {
    Answer.STORED: [0x0111, 0xA770],
    Answer.BUSY: [0x0213, 0xA700, 0xA701, 0xA7FF],
    Answer.FAILED: [0x0110, 0x0124, 0x0211, 0xA77A, 0xC000, 0xC211, 0xFE00, 0x1234],
    Answer.REFUSED: [0x0117, *range(0xA771, 0xA77A), 0xA77B, 0xA900, 0xA901, 0xC122],
    Answer.UNWANTED: [0x0122],
}


@pytest.mark.parametrize("answer", FAILURES)
def test_a_failure_means_the_same_over_both_protocols_and_names_its_code(answer):
    for code in FAILURES[answer]:
        receipt = Receipt.for_status(code)
        assert (receipt.answer, receipt) == (answer, Receipt.for_failure_reason(code))
        assert answer is Answer.STORED or f"{code:04X}" in receipt.detail


def test_a_warning_is_stored_by_c_store_but_not_as_a_failure_reason():
    for code in 0x0000, 0x0001, 0x0107, 0x0116, 0xB000, 0xB006, 0xB007, 0xB00F:
        assert Receipt.for_status(code).answer is Answer.STORED
        assert Receipt.for_failure_reason(code).answer is Answer.FAILED


def test_only_a_failure_reason_that_says_it_is_there_counts_as_stored():
    stored = [code for code in range(1 << 16) if Receipt.for_failure_reason(code).answer is Answer.STORED]
    assert stored == [0x0111, 0xA770, 0xB00E]
