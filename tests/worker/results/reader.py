"""Our objects in patient millimetres, read as the standard says and with no code of the product's."""

import numpy as np


class Images:
    def __init__(self, datasets):
        self.by_uid = {each.SOPInstanceUID: each for each in datasets}

    def attribute(self, reference, group, keyword, frame=None):
        image = self.by_uid[reference.ReferencedSOPInstanceUID]
        assert reference.ReferencedSOPClassUID == image.SOPClassUID
        assert ("ReferencedFrameNumber" in reference) == ("PerFrameFunctionalGroupsSequence" in image)
        if "ReferencedFrameNumber" in reference:
            frame = frame or reference.ReferencedFrameNumber
            image = image.PerFrameFunctionalGroupsSequence[frame - 1][group][0]
        return np.array(image[keyword].value, float)

    def to_patient(self, reference, points, frame=None):
        """Points are (column, row) from the outer corner of the first pixel."""
        corner = self.attribute(reference, "PlanePositionSequence", "ImagePositionPatient", frame)
        cosines = self.attribute(reference, "PlaneOrientationSequence", "ImageOrientationPatient", frame)
        spacing = self.attribute(reference, "PixelMeasuresSequence", "PixelSpacing", frame)
        return corner + ((np.reshape(points, (-1, 2)) - 0.5) * spacing[::-1]) @ cosines.reshape(2, 3)

    def axes(self, report):
        """For each nodule, its long and then its short axis as (stated length, both ends)."""
        (measurements,) = (each for each in report.ContentSequence if _code(each) == "126010")
        found = []
        for group in measurements.ContentSequence:
            drawn = [
                each
                for each in group.ContentSequence
                if each.ValueType == "NUM" and "ContentSequence" in each
            ]
            if drawn:
                assert [_code(each) for each in drawn] == ["103339001", "103340004"]
                found.append([self._axis(number) for number in drawn])
        return found

    def _axis(self, number):
        (line,) = number.ContentSequence
        ends = self.to_patient(line.ContentSequence[0].ReferencedSOPSequence[0], line.GraphicData)
        return float(number.MeasuredValueSequence[0].NumericValue), ends

    def rings(self, state):
        """For each nodule, its ring on each image as (centre, radius)."""
        found = []
        for annotation in state.GraphicAnnotationSequence:
            for graphic in annotation.get("GraphicObjectSequence", ()):
                assert graphic.GraphicAnnotationUnits == "PIXEL"
                found.append([])
                for reference in annotation.ReferencedImageSequence:
                    for frame in np.atleast_1d(reference.get("ReferencedFrameNumber", 0)):
                        points = self.to_patient(reference, graphic.GraphicData, frame)
                        center = points[0] if graphic.GraphicType == "CIRCLE" else points[1:].mean(axis=0)
                        found[-1].append((center, np.linalg.norm(points[1:] - center, axis=1).min()))
        return found

    def segments(self, segmentation):
        """Each segment's voxel centres, once it is sure that frames lie on the images that they name."""
        shared = segmentation.SharedFunctionalGroupsSequence[0]
        cosines = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
        spacing = np.array(shared.PixelMeasuresSequence[0].PixelSpacing)
        frames = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
        found = [[] for _ in segmentation.SegmentSequence]
        for pixels, groups in zip(frames, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
            indices = np.argwhere(pixels)[:, ::-1]
            assert len(indices)
            points = (
                np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
                + indices * spacing[::-1] @ cosines
            )
            (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
            np.testing.assert_allclose(points, self.to_patient(reference, indices + 0.5), atol=0.01)
            (identity,) = groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
            found[identity.ReferencedSegmentNumber - 1].extend(points)
        return [np.array(points) for points in found]


def _code(item):
    return item.ConceptNameCodeSequence[0].CodeValue
