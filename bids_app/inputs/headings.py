"""The headings under which studies keep IDs, visits, labels and covariates."""

import re
import unicodedata
from functools import cache

# Headings are written as `column_key` spells them, and in the order of preference.
ID_HEADINGS = (
    *("participantid", "participant", "subjectid", "subject", "subid", "sub", "scandirid", "ptid"),
    *("subjid", "subj", "subjectkey", "srcsubjectid", "patientid", "filename", "bidsname"),
)
# These may as well number the rows, or hold something else.
POSSIBLE_ID_HEADINGS = (
    *("id", "eid", "studyid", "recordid", "code"),
    *("proband", "probandenid", "vp", "sujet", "identifiant", "sujeto", "participante", "soggetto", "编号", "被试"),
)
# By the entity of a run's name that the column may hold.
KEY_HEADINGS = {
    "ses": (
        *("sessionid", "session", "sessionlabel", "sessionnumber", "sesid", "viscode2", "viscode", "ses"),
        *("visit", "visitid", "visitcode", "visitnumber", "eventname", "redcapeventname", "timepoint", "wave"),
        *("sitzung", "visite", "visita", "sesion"),
    ),
    "run": ("run", "runid", "runnumber", "runindex"),
    "task": ("task", "taskid", "taskname"),
    "acq": ("acq", "acquisition"),
}
USUAL_LABELS = ("group", "diagnosis", "dx")
SCANNER_FIELDS = (
    "Manufacturer",
    "ManufacturersModelName",
    "DeviceSerialNumber",
    "StationName",
    "MagneticFieldStrength",
)
# The usual sidecar fields. Of several that split a cohort alike, a verdict names the first.
ACQUISITION_FIELDS = (
    *SCANNER_FIELDS,
    *("InstitutionName", "SoftwareVersions", "ReceiveCoilName", "ReceiveCoilActiveElements", "PhaseEncodingDirection"),
    *("PulseSequenceType", "ScanningSequence", "SequenceName", "EchoTime", "FlipAngle", "SliceThickness"),
    *("MultibandAccelerationFactor", "ParallelReductionFactorInPlane", "EffectiveEchoSpacing", "TotalReadoutTime"),
    *("PixelBandwidth", "pipeline_version"),
)

_WHOSE = r"(subject|subj|participant|patient|pt|child|demo|demographics?)?"
_AGE = r"(age|alter|edad|eta|idade|leeftijd|alder|wiek|возраст|年龄|年齡|年齢|나이)"
_SCAN = r"(at|of|on|bei|beim)?(the|first|time|timeof){0,2}(scan|scanning|mri|fmri|mrt|irm|imaging|acquisition)"
_VISIT = r"(at)?(visit|interview|session|ses|exam|assessment|test|testing|current|t|v)"
_BASELINE = r"(at)?(baseline|bl|sc|screening|enroll?ment|entry|consent|inclusion|recruitment)"
_MRI = r"(mriinfo|mri|fmri|mr|scan|scanner|scanning|imaging|acquisition|acq|rest|func)"
_IN = r"(in|en)?"
# By the number of each in a year.
AGE_UNITS = {
    1.0: r"(years?|yrs?|y|jahren?|ans|annees|anos|anni|jaar|jaren|лет|岁)",
    12.0: r"(months?|mths?|mos?|m|monaten?|mois|meses|mesi|maanden|月)",
    365.25 / 7: r"(weeks?|wks?|w|wochen|semaines|semanas)",
    365.25: r"(days?|d|tagen?|jours|dias)",
}
_UNIT = rf"({_IN}({'|'.join(AGE_UNITS.values())}))?"
_MEAN = r"(mean|avg|average)"
_FD = r"(fd|framewisedisplacement|framedisplacement)(power|jenkinson|jenk)?"
AGE_GROUPS = rf"{_AGE}s?(group|gruppe|range|band|bin|bracket|cat|category)\d*"

# For each role, patterns for the whole key, in the order of preference.
_ROLES = {
    "label": (
        "|".join(USUAL_LABELS),
        r"(dx|diagnosis|diagnostic|research|study|subject|participant|patient)group|group(name|label)",
        r"gruppe|groupe|grupo|gruppo|groep|группа|组别|分组|diagnose|diagnostic|diagnostico|diagnosi|диагноз|诊断",
    ),
    "age": (
        rf"{_WHOSE}({_AGE}{_UNIT}{_SCAN}|{_SCAN}{_AGE}){_UNIT}\d?",
        rf"{_WHOSE}{_AGE}{_UNIT}",
        rf"{_WHOSE}({_AGE}{_UNIT}{_VISIT}?\d{{0,2}}|{_VISIT}{_AGE}){_UNIT}",
        rf"{_WHOSE}({_AGE}{_UNIT}{_BASELINE}|{_BASELINE}{_AGE}){_UNIT}",
        AGE_GROUPS,
    ),
    "sex": (
        rf"{_WHOSE}(bio|biological|birth)?sex((assigned)?atbirth|v\d|mf|fm|code)?",
        rf"{_WHOSE}gender(mf|fm|code)?|mf",
        r"geschlecht|sexe|sexo|sesso|genre|genero|genere|geslacht|kon|plec|пол|性别|性別|성별",
        r"(is|sex|gender)?(fe)?male",
    ),
    "site": (
        "site",
        r"(scan|scanning|mri|imaging|study|acquisition|recruitment|collection|data)?(site|center|centre)"
        r"(idl?|name|code|number|num|no|label)?",
        r"institution(name)?|hospital|standort|zentrum|centro|sitio|sede|centrum|站点|中心",
    ),
    "scanner": (r"(mri)?scanner(id|name|model|type)?|(mriinfo)?deviceserialnumber",),
    "acquisition": (
        "|".join(name.casefold().replace("_", "") for name in ACQUISITION_FIELDS),
        rf"{_MRI}?(scanner|magnet|machine)(id|name|model|type|make|serial|number|num|no|code|version|upgrade)*",
        rf"{_MRI}?((manufacturer|mfg|vendor)s?(model)?(name)?|deviceserialnumber|(magnetic)?fieldstrength|tesla)",
        rf"{_MRI}?((head|receive|rf)?coil|software|firmware|sequence|pulsesequence)(id|name|type|versions?|channels)?",
        rf"({_MRI}(model|protocol|version|batch|device)|{_MRI}?task)(id|name|type)?|acq|dir",
        r"(fmriprep|xcpd|cpac|pipeline|preproc(essing)?)version",
        rf"{_MRI}?(phaseenc(oding)?(dir|direction)?|pedir(ection)?|echotime|flipangle|multiband(factor)?|mbfactor)",
        rf"{_MRI}?eyes?(status|state|condition|open|closed|or|atscan|duringscan)*",
    ),
    "acq_time": (
        "acqtime",
        rf"({_MRI}(date|datetime|year)|(date|year)(of|at)?{_MRI})",
        r"(exam|visit|interview|session|study)date",
    ),
    "motion": (
        rf"(func|rest|rsfmri)?({_MEAN}{_FD}|{_FD}{_MEAN})(mm|rest)?",
        rf"(rsfmri(cngd|cor|var)?)?{_MEAN}(head)?motion(mm)?|m?{_FD}(mm)?|movementrelativermsmean",
        rf"(head)?motion{_MEAN}?(mm)?",
    ),
    "family": (
        r"(rel)?(family|fam|pedigree)(id|number|num|no|nr|code)",
        r"family|fid|(twin|sibling)?pairid|twinpair|(familien?|famille|familia|famiglia)(id|nr|nummer)?",
    ),
    "reason": (r"(exclusion)?reasons?(forexclusion)?", r"comments?|notes?|grund|raison|motif|motivo"),
}
# A remark such as (years) leaves a heading its meaning, and one such as (onset) does not.
_REMARK = re.compile(r"[(\[{,:](?!.*(onset|diagnos|death|mother|father|parent|lesion|max)).*", re.IGNORECASE)


@cache
def column_key(heading: str) -> str:
    """Spell a heading without its case, accents, spaces and punctuation."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", heading.casefold())))
    return unicodedata.normalize("NFC", letters)


@cache
def rank(role: str, heading: str) -> int | None:
    """Return how usual a heading is for a role, 0 being the most, or None. A remark in brackets is passed over."""
    for doubt, key in enumerate((column_key(heading), column_key(_REMARK.sub("", heading)))):
        for place, pattern in enumerate(_ROLES[role]):
            if re.fullmatch(pattern, key):
                return 2 * place + doubt
    return None


def words_of(heading: str) -> list[str]:
    """Split ``AgeInMonths`` as ``age_in_months`` is."""
    return list(map(column_key, re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))))


def age_units_in_a_year(heading: str, stated: str) -> float:
    """Return 12 for an age in months, and so on, by the heading or else by the unit that the sidecar ``stated``."""
    heading = re.sub(r"(?i)(?<![a-z])(?!age)[a-z]+\d+|(day|week|month) of", "", heading)  # In age_w1, w1 is a visit.
    glued = re.sub(rf"^.*?{_AGE}({_SCAN})?{_IN}", "", column_key(heading))
    for word in (*words_of(heading), glued, *words_of(stated)):
        for per_year, pattern in AGE_UNITS.items():
            if re.fullmatch(pattern, word):
                return per_year
    return 12 if column_key(heading) == "interviewage" else 1  # The NIMH Data Archive defines it in months.
