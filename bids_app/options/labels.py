"""What the tables say of the participants."""

from dataclasses import dataclass
from pathlib import Path

from .declaration import OptionGroup, option


@dataclass(frozen=True, kw_only=True)
class LabelOptions(OptionGroup):
    # fmt: off
    labels: tuple[Path, ...] = option("Labels", (), Path,
        "Read the labels from these tables (TSV, CSV or XLSX), in place of participants.tsv and the sessions "
        "tables.", metavar="FILE")
    label_column: str | None = option("Labels", None, str,
        "Read the classes from this column. By default it is the one called group, diagnosis or dx.", metavar="COLUMN")
    classes: tuple[str, ...] = option("Labels", (), str,
        "Compare only these classes. An entry such as ADHD=1,2,3 merges three labels into one class.", metavar="NAME")
    positive_class: str | None = option("Labels", None, str,
        "Let a high score stand for this class. By default it is the one that is not named like a control group.",
        metavar="NAME")
    target_column: str | None = option("Labels", None, str,
        "Predict the number in this column, such as a cognitive score, in place of a class.", metavar="COLUMN")
    within_participant: bool = option("Labels", False, bool,
        "Compare conditions within each person, as before and after a drug. The label then belongs to the visit or "
        "run.")
    site_column: str | None = option("Labels", None, str,
        "Read the sites from this column. By default they come from a column named like site, or else from the "
        "datasets' folders or from ADNI's IDs.", metavar="COLUMN")
    covariates: tuple[str, ...] = option("Labels", (), str,
        "Also adjust for these columns or sidecar fields. Age, sex, site, motion and the acquisition are adjusted "
        "for without being named.", metavar="COLUMN")
    family_column: str | None = option("Labels", None, str,
        "Keep people who share a value in this column in one fold. By default it is the column named like "
        "family_id.", metavar="COLUMN")
    where: tuple[str, ...] = option("Labels", (), str,
        'Keep only the runs that meet all of these conditions, such as sex=M, Manufacturer=Siemens,GE or '
        '"mean_fd<0.2".',
        metavar="CONDITION")
    exclude: Path | None = option("Labels", None, Path,
        "Leave out the participants, sessions or runs in this table, which may have a column called reason.",
        metavar="FILE")
    test_set: str | None = option("Labels", None, str,
        "Test on the people who meet this condition, such as site=NYU, and never train on them.", metavar="CONDITION")
    # fmt: on
