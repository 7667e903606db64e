"""How a site narrows what is analysed. A fact that the headers do not give never excludes a study."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from worker.intake.header import ImageHeader

MAX_THICKNESS_MM = 5.0  # on thicker slices most small nodules cannot be told from vessels


@dataclass(frozen=True)
class Rules:
    """A site's limits on what is analysed. The defaults narrow nothing.

    A series needs one of `description_includes` in its study or series description, protocol or body part,
    and none of `description_excludes` in its study or series description. Both are matched as plain text, in
    any case, anywhere.
    """

    callers: tuple[str, ...] = ()
    description_includes: tuple[str, ...] = ()
    description_excludes: tuple[str, ...] = ()
    max_thickness_mm: float = MAX_THICKNESS_MM
    min_patient_age_years: float | None = None
    max_study_age_days: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.max_thickness_mm <= MAX_THICKNESS_MM:
            raise ValueError(f"max_thickness_mm must be above 0 and at most {MAX_THICKNESS_MM:g}")
        for name in ("min_patient_age_years", "max_study_age_days"):
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} must not be negative")
        for name in ("callers", "description_includes", "description_excludes"):
            texts = getattr(self, name)
            if isinstance(texts, str) or not all(text.strip() for text in texts):
                raise ValueError(f"{name} must be a list of texts, none of them empty")

    def study_exclusion(
        self, headers: Sequence[ImageHeader], callers: Collection[str], today: date
    ) -> str | None:
        """Say why the study's sender or date rules it out, if either does."""
        if self.callers and callers and not _folded(callers) & _folded(self.callers):
            return "The site's rules do not take studies from this sender."
        dates = [header.study_date for header in headers if header.study_date]
        if (
            self.max_study_age_days is not None
            and dates
            and (today - max(dates)).days > self.max_study_age_days
        ):
            return f"The study is older than the {self.max_study_age_days} days that the site's rules allow."
        return None

    def patient_exclusion(self, headers: Sequence[ImageHeader]) -> str | None:
        """Say why the patient's age rules the study out, if it does."""
        ages = [header.patient_age_years for header in headers if header.patient_age_years]
        if self.min_patient_age_years and ages and max(ages) < self.min_patient_age_years:
            return f"The site's rules leave out patients under {self.min_patient_age_years:g} years."
        return None

    def series_exclusion(self, header: ImageHeader) -> str | None:
        """Say, as a clause, why a series' descriptions rule it out, if they do."""
        described = f"{header.study_description}\n{header.series_description}".casefold()
        for text in self.description_excludes:
            if text.casefold() in described:
                return f'the site\'s rules leave out descriptions with "{text}"'
        labelled = f"{described}\n{header.protocol}\n{header.body_part}".casefold()
        includes = self.description_includes
        if includes and labelled.strip() and not any(text.casefold() in labelled for text in includes):
            return "its description is not one that the site's rules ask for"
        return None


def _folded(titles: Collection[str]) -> set[str]:
    """Normalise AE titles, in which padding means nothing and which people type in either case."""
    return {title.strip().casefold() for title in titles}
