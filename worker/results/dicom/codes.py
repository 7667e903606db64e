"""The coded concepts that our objects use. Each is built once and shared, which a large report needs."""

from collections.abc import Sequence

from highdicom.sr import CodedConcept

from worker.cad.nodule import Certainty, Change, Form, Lobe, OpacityKind, Side, Texture

PRIVATE_SCHEME = "99PULMONODE"


def _dcm(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "DCM", meaning)


def _sct(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "SCT", meaning)


def _radlex(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "RADLEX", meaning)


def _unit(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "UCUM", meaning)


def _private(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, PRIVATE_SCHEME, meaning)


# Documents
MEASUREMENT_REPORT = _dcm("126000", "Imaging Measurement Report")
IMAGING_REPORT = CodedConcept("18748-4", "LN", "Diagnostic Imaging Report")
OF_INTEREST = _dcm("113000", "Of Interest")
REJECTED_FOR_QUALITY = _dcm("113001", "Rejected for Quality Reasons")
REJECTED_FOR_SAFETY = _dcm("113037", "Rejected for Patient Safety Reasons")
KEY_OBJECT_DESCRIPTION = _dcm("113012", "Key Object Description")
SOURCE_IMAGE = _dcm("121322", "Source image for image processing operation")
SEGMENTATION = _dcm("113076", "Segmentation")
PROCESSING_EQUIPMENT = _dcm("109102", "Processing Equipment")
ARTIFICIAL_INTELLIGENCE = _dcm("123110", "Artificial Intelligence")

# The study
DEVICE = _dcm("121007", "Device")
PERSON = _dcm("121006", "Person")
PROCEDURE_REPORTED = _dcm("121058", "Procedure reported")
CT = CodedConcept("25045-6", "LN", "CT unspecified body region")
IMAGING_MEASUREMENTS = _dcm("126010", "Imaging Measurements")
QUALITATIVE_EVALUATIONS = CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
CONCLUSION = _dcm("121077", "Conclusion")
SUMMARY_OF_DETECTIONS = _dcm("111064", "Summary of Detections")
SUCCEEDED = _dcm("111222", "Succeeded")
PARTIALLY_SUCCEEDED = _dcm("111223", "Partially Succeeded")
FAILED = _dcm("111224", "Failed")
REASON = _private("REASON", "Reason")
COMMENT = _dcm("121106", "Comment")
ASSESSMENT_CATEGORY = _dcm("111005", "Assessment Category")
FOLLOW_UP = _dcm("111053", "Recommended Follow-up")
ALTERNATIVE = _private("ALTERNATIVE", "Advice if the reader decides otherwise")
FINDINGS = _dcm("121070", "Findings")
IMPRESSION = _dcm("121073", "Impression")
LUNG_RADS = _radlex("RID50134", "Lung-RADS assessment")
LUNG_RADS_CATEGORIES = {
    category: _radlex(f"RID{50135 + index}", f"Lung-RADS {category}")
    for index, category in enumerate(("0", "1", "2", "3", "4A", "4B", "4X"))
}
LUNG_RADS_S = _radlex("RID50710", "Lung-RADS S")

# A nodule
MEASUREMENT_GROUP = _dcm("125007", "Measurement Group")
FINDING = _dcm("121071", "Finding")
ABNORMAL_STRUCTURE = _sct("49755003", "Morphologically Abnormal Structure")
NODULE = _sct("27925004", "Nodule")
MASS = _sct("4147007", "Mass")
LUNG = _sct("39607008", "Lung")
SIDES = {Side.RIGHT: _sct("24028007", "Right"), Side.LEFT: _sct("7771000", "Left")}
LOBES = dict.fromkeys((Lobe.RUL, Lobe.LUL), _sct("45653009", "Upper lobe of lung"))
LOBES |= dict.fromkeys((Lobe.RLL, Lobe.LLL), _sct("90572001", "Lower lobe of lung"))
LOBES[Lobe.RML] = _sct("72481006", "Middle lobe of right lung")
POSSIBLE_LOBE = _private("LOBE", "One of two lobes that it may lie in")
OPACITIES = {
    OpacityKind.EFFUSION: _sct("60046008", "Pleural effusion"),
    OpacityKind.CONSOLIDATION: _private("CONSOLIDATION", "Consolidation or collapse"),
    OpacityKind.INDETERMINATE: _dcm("112033", "Abnormal opacity"),
}
READING = _private("READING", "What the reader did")
CERTAINTY = _private("CERTAINTY", "Likely or possible")
CERTAINTIES = {certainty: _private(certainty.name, certainty.capitalize()) for certainty in Certainty}
FORM = _private("FORM", "Feature of form")
FORMS = {
    Form.PERIFISSURAL_NODE: _private("PERIFISSURAL", "Typical of a perifissural lymph node"),
    Form.JUXTAPLEURAL_NODE: _private("JUXTAPLEURAL", "Typical of a juxtapleural lymph node"),
    Form.CAVITY: _private("CAVITY", "Cavity"),
    Form.FAT: _sct("256674009", "Fat"),
    Form.SPICULATION: _dcm("112136", "Spiculated"),
}
TEXTURE = _private("TEXTURE", "Texture")
TEXTURES = {
    Texture.SOLID: _radlex("RID50151", "solid pulmonary nodule"),
    Texture.PART_SOLID: _radlex("RID50152", "part-solid pulmonary nodule"),
    Texture.NON_SOLID: _radlex("RID50153", "non-solid pulmonary nodule"),
}
CALCIFICATION = _sct("18115005", "Pathologic calcification")
TOUCHES_PLEURA = _private("PLEURA", "Touches the pleura")
ANSWERS = {True: _sct("373066001", "Yes"), False: _sct("373067005", "No")}
IMAGE_NUMBER = _private("IMAGE", "Image number")

# OHIF matches these two by their meanings, capitals included.
LONG_AXIS = _sct("103339001", "Long Axis")
SHORT_AXIS = _sct("103340004", "Short Axis")
MEAN_DIAMETER = _radlex("RID50155", "Average diameter")
VOLUME = _sct("118565006", "Volume")
MEAN_ATTENUATION = _dcm("112181", "Mean Attenuation Coefficient")
SOLID_PART = _radlex("RID50154", "Solid component")
LONGEST_DIAMETER = _private("LONGEST", "Longest diameter in any plane")
CORE_ATTENUATION = _private("CORE-HU", "Attenuation of the core")
CONFIDENCE = _dcm("111012", "Certainty of Finding")
SUSPICION = _private("SUSPICION", "Predicted radiologists' suspicion (not a risk of cancer)")
SUSPICION_DEGREES = _private("DEGREES", "Chance of each degree of radiologists' suspicion")
RATINGS = {
    name: _private(f"LIDC-{index}", f"Predicted LIDC rating of {name.replace('_', ' ')}")
    for index, name in enumerate(
        (
            "calcification",
            "internal_structure",
            "lobulation",
            "margin",
            "sphericity",
            "spiculation",
            "texture",
        ),
        1,
    )
}

# Beside a prior
COMPARISON = _dcm("111424", "Comparison to previous studies")
CHANGE = _private("CHANGE", "Change since the prior")
CHANGES = {change: _private(change.name, change.capitalize()) for change in Change} | {
    None: _private("NOT-SHOWN", "Not compared: the prior does not show its place")
}
HISTORY = _private("HISTORY", "Sizes in earlier scans")
PRIOR_DIAMETER = _private("PRIOR-DIAMETER", "Average diameter in the prior")
PRIOR_VOLUME = _private("PRIOR-VOLUME", "Volume in the prior")
DIAMETER_CHANGE = _private("DIAMETER-CHANGE", "Change in average diameter")
VOLUME_CHANGE = _private("VOLUME-CHANGE", "Change in volume")
VOLUME_ERROR = _private("VOLUME-ERROR", "Largest gain in volume from measurement error alone")
DOUBLING_TIMES = (
    _private("VDT", "Volume doubling time"),
    _private("VDT-SHORTEST", "Shortest volume doubling time within measurement error"),
    _private("VDT-LONGEST", "Longest volume doubling time within measurement error"),
)

DAYS = _unit("d", "day")
MM = _unit("mm", "millimeter")
MM3 = _unit("mm3", "cubic millimeter")
HU = _unit("[hnsf'U]", "Hounsfield unit")
PERCENT = _unit("%", "percent")
NO_UNITS = _unit("1", "no units")


def anatomic_region(lobes: Sequence[Lobe]) -> CodedConcept:
    """Give the code of the lobe if it is sure, or else that of the lung. The side is coded apart."""
    return LOBES[lobes[0]] if len(lobes) == 1 else LUNG
