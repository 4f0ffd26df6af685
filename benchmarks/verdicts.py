"""How often simulated cohorts are called better than chance, without a disease and with one.

python benchmarks/verdicts.py [--cohorts 500] [--repeats N] [--jobs 2] [--match REGEX] [PART ...]. The parts are null,
power, maps, designs, coverage and permutations. A person's scan is a point under the linear kernel, which varies
most. Every cohort has age, sex, site, motion, usable volumes and coverage.
"""

import argparse
import re
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import norm
from timing import row

from sttk_nipype.errors import NotApplicable
from sttk_nipype.evaluation.fitting import Prior, fit_all
from sttk_nipype.evaluation.metrics import Assessment
from sttk_nipype.evaluation.permutations import PermutationTest, p_value
from sttk_nipype.evaluation.protocols import validate
from sttk_nipype.evaluation.sample import Sample
from sttk_nipype.maps.design import Design
from sttk_nipype.maps.inference import ALPHA, Regression, null_maxima
from sttk_nipype.methods.stack import KernelStack
from sttk_nipype.settings import EvaluationSettings

COSTS = (1 / 16, 4)  # Two of the eleven, to save time.
SIZES = (33, 100, 400)
NUMBERS = ("age", "motion", "usable_volumes", "coverage")


class Cohort:
    """People without a disease or a confound, to which a scenario adds its own."""

    def __init__(self, rng, size, sites=4, dimensions=30):
        self.rng = rng
        self.size = size
        self.target = np.arange(size) % 2
        self.points = rng.standard_normal((size, dimensions))
        self.covariates = {name: rng.standard_normal(size) for name in NUMBERS}
        self.covariates["sex"] = rng.choice(["F", "M"], size)
        self.covariates["site"] = rng.integers(sites, size=size).astype(str)
        self.design = {}
        self.screened = {}
        self.settings = EvaluationSettings(random_seed=int(rng.integers(1 << 30)))
        self.prior = None

    def follow(self, values):
        """Make the scans show these values clearly."""
        self.points[:, -1] += 4 * (values - values.mean()) / values.std()

    def classes_by(self, log_odds, share=0.5):
        risk = log_odds + self.rng.logistic(size=self.size)
        self.target = (risk > np.quantile(risk, 1 - share)).astype(int)

    def add_acquisition(self):
        """Add a date, a noise level and ten fields of two to four categories, which all vary at random."""
        self.covariates["acq_time"] = self.rng.uniform(2015, 2020, self.size)
        self.covariates["noise_level"] = self.rng.lognormal(0, 0.2, self.size)
        for index in range(10):
            self.covariates[f"field_{index}"] = self.rng.integers(2 + index % 3, size=self.size).astype(str)

    def site_effects(self):
        codes = np.unique(self.covariates["site"], return_inverse=True)[1]
        self.points += self.rng.standard_normal((codes.max() + 1, self.points.shape[1]))[codes]
        return codes

    def build_sample(self):
        people = list(range(self.size))
        numeric = self.design.get("numeric", False)
        labels = dict(enumerate(self.target.tolist() if numeric else map(str, self.target)))
        covariates, screened = (
            {who: {name: values[who].item() for name, values in table.items()} for who in people}
            for table in (self.covariates, self.screened)
        )
        return Sample.of(
            people, labels, covariates=covariates, screened=screened, settings=self.settings, **self.design
        )

    def inputs(self):
        sample = self.build_sample()
        kernels = {"kernels": (self.points @ self.points.T)[None]}
        return [KernelStack("connectome", {}, sample.participants, [{}], kernels)], sample

    def assess(self):
        stacks, sample = self.inputs()
        protocol = "held-out" if "held_out" in self.design else "nested"
        found = validate(stacks, sample, protocol, self.settings, prior=self.prior, costs=COSTS)[0]
        return Assessment.of(found, sample)

    def result(self):
        assessment = self.assess()
        return assessment.figures(assessment.validation.tested) | {"better": assessment.is_better()}

    def is_region_named(self):
        """Test each dimension of the scans as one voxel of a map."""
        try:
            design = Design.of(self.build_sample())
        except NotApplicable:
            return False
        values = self.points[design.rows].astype(np.float32)
        regression = Regression.of(values, design)
        p_values = regression.compute_p_values(values, null_maxima([regression], design, self.rng))
        return (p_values <= ALPHA).any() and not regression.find_unadjusted_confounds(values, p_values)


def no_confound(c):
    c.site_effects()


def linear(c, share=0.5):
    c.classes_by(1.2 * c.covariates["age"], share)
    c.follow(c.covariates["age"])


def several_weak(c):
    total = sum(c.covariates[name] for name in NUMBERS)
    c.classes_by(0.5 * total)
    c.follow(total)


def non_linear(c):
    c.classes_by(2 * np.abs(c.covariates["age"]))
    c.follow(c.covariates["age"] ** 2)


def skewed(c):
    c.classes_by(1.5 * c.covariates["motion"])
    c.follow(np.tanh(2 * c.covariates["motion"]))
    c.covariates["motion"] = np.exp(c.covariates["motion"])


def interacting(c):
    c.classes_by(1.5 * c.covariates["age"] * c.covariates["motion"])
    c.follow(c.covariates["age"] * c.covariates["motion"])


def sites(c, count):
    c.covariates["site"] = c.rng.integers(count, size=c.size).astype(str)
    codes = c.site_effects()
    c.classes_by(1.4 * (2 * codes - 1) if count == 2 else 2 * c.rng.standard_normal(count)[codes])


def missing_values(c):
    linear(c)
    c.covariates["age"][c.rng.random(c.size) < 0.25] = np.nan


def families(c):
    family = np.arange(c.size) // 2
    c.target = family % 2
    c.points = 0.3 * c.points + c.points[2 * family]
    c.design["families"] = dict(enumerate(family.tolist()))


def add_categorical_confound(c, name, log_odds, effect, aliases=()):
    """The classes and the scans follow one field, which comes after ten that vary at random."""
    c.add_acquisition()
    codes = c.rng.integers(len(log_odds), size=c.size)
    c.covariates |= dict.fromkeys((name, *aliases), codes.astype(str))
    c.classes_by(np.array(log_odds)[codes])
    c.points += effect * c.rng.standard_normal((len(log_odds), c.points.shape[1]))[codes]


def add_scanner_within_site(c):
    """Each site has two scanners of the same two makes, and scans its patients on another."""
    c.add_acquisition()
    site, make = c.rng.integers(2, size=(2, c.size))
    c.covariates |= {"site": site.astype(str), "Manufacturer": make.astype(str)}
    c.classes_by(2.8 * (site ^ make))
    c.points += c.rng.standard_normal((4, c.points.shape[1]))[2 * site + make]


def add_numeric_confound(c, name, is_step=False):
    c.add_acquisition()
    values = c.covariates[name]
    cause = values > np.quantile(values, c.rng.uniform(0.3, 0.7)) if is_step else values
    c.classes_by(1.4 * cause / cause.std())
    c.follow(1.0 * cause)


def add_named_covariate(c):
    c.add_acquisition()
    c.covariates["icv"] = 1500 + 130 * (c.rng.standard_normal(c.size) + 1.5 * c.target)
    c.follow(c.covariates["icv"])


def add_mistyped_cell(c):
    add_named_covariate(c)
    c.covariates["icv"][c.rng.integers(c.size)] *= 1000


def add_mostly_missing_covariate(c):
    add_named_covariate(c)
    controls = np.flatnonzero(c.target == 0)
    c.covariates["icv"][controls[: round(c.rng.uniform(0.55, 1) * len(controls))]] = np.nan


def add_noisy_motion(c, strength, reliability=0.6):
    """The classes differ by one SD in true motion. Within a class, the skewed measure has this reliability."""
    true_motion = c.rng.standard_normal(c.size) + c.target
    c.points[:, -1] += strength * true_motion
    measured = true_motion + np.sqrt(1 / reliability - 1) * c.rng.standard_normal(c.size)
    c.covariates["motion"] = 0.15 * np.exp(0.4 * measured)


def add_unequal_variance(c):
    """Few people are patients, and they vary three times as much in a tenth of 1,000 skewed voxels."""
    c.target = (np.arange(c.size) < max(5, 0.08 * c.size)).astype(int)
    c.points = c.rng.gamma(8, size=(c.size, 1000)) - 8
    c.points[c.target == 1, :100] *= 3


def add_disease_with_symptoms(c, *parameters):
    """Five scores of the table follow the severity of the disease, as the scans do."""
    disease(c, *parameters)
    c.add_acquisition()
    c.screened = {f"score_{index}": c.points[:, 0] + c.target + c.rng.standard_normal(c.size) for index in range(5)}


def add_disease_and_motion(c, strength):
    disease(c, 0.8, 5)
    add_noisy_motion(c, strength)


def disease(c, best_auc, dimensions, count=4):
    c.covariates["site"] = c.rng.integers(count, size=c.size).astype(str)
    c.points = c.points[:, :dimensions]
    c.points[:, 0] += np.sqrt(2) * norm.ppf(best_auc) * c.target


def number(c, confounded=False):
    c.design["numeric"] = True
    c.target = c.rng.standard_normal(c.size)
    if confounded:
        shape = c.covariates["age"] + 0.5 * c.covariates["age"] ** 2
        c.target += shape + 0.7 * c.site_effects()
        c.follow(shape)


def add_number_and_noisy_motion(c):
    number(c)
    add_noisy_motion(c, 2)


def paired(c, confounded=False):
    person = np.arange(c.size) // 2
    c.points += 2 * c.points[2 * person]
    for name in ("age", "sex", "site"):
        c.covariates[name] = c.covariates[name][2 * person]
    c.design["persons"] = dict(enumerate(map(str, person)))
    if confounded:
        c.covariates["motion"] += c.target
        c.follow(c.covariates["motion"])


def held_out(c):
    linear(c)
    c.design["held_out"] = list(range(c.size // 2))


def regressed(c):
    sites(c, 5)
    c.settings = replace(c.settings, regress_out=("site", "age"))


def with_prior(c):
    c.prior = Prior(c.points[:, :1].copy(), {"connectome": {}})


def three_classes(c):
    c.target = np.digitize(c.covariates["age"] + c.rng.standard_normal(c.size), [-0.6, 0.6])
    c.follow(c.covariates["age"])


NULL = {
    "No confound": no_confound,
    "Age, linear": linear,
    "Four weak confounds": several_weak,
    "Patients at both ends of age": non_linear,
    "Skewed motion": skewed,
    "Age × motion": interacting,
    "2 sites": lambda c: sites(c, 2),
    "20 sites": lambda c: sites(c, 20),
    "Age, a quarter patients": lambda c: linear(c, 0.25),
    "Age, a quarter missing": missing_values,
    "Twins": families,
    "Scanner, with its coil and software": lambda c: add_categorical_confound(
        c, "make", (-2, 0, 2), 1, ("coil", "release")
    ),
    "Scanner within site": add_scanner_within_site,
    "Phase encoding": lambda c: add_categorical_confound(c, "dir", (-1.4, 1.4), 1),
    "Task": lambda c: add_categorical_confound(c, "task", (-1, -1, 0.5, 2), 0.5),
    "Open or closed eyes, weakly": lambda c: add_categorical_confound(c, "eyes", (-1, 1), 0.2),
    "Scan date, a drift": lambda c: add_numeric_confound(c, "acq_time"),
    "Scan date, an upgrade": lambda c: add_numeric_confound(c, "acq_time", is_step=True),
    "Thermal noise": lambda c: add_numeric_confound(c, "noise_level"),
    "A covariate with a mistyped cell": add_mistyped_cell,
    "A covariate that most controls lack": add_mostly_missing_covariate,
    "Motion with error": lambda c: add_noisy_motion(c, 4),
    "Motion with error, weakly": lambda c: add_noisy_motion(c, 1),
}
POWER = {
    "Best AUC 0.75, 4 sites": (100, lambda c: disease(c, 0.75, 5)),
    "Best AUC 0.95, 12 sites": (34, lambda c: disease(c, 0.95, 5, 12)),
    "Best AUC 0.75, random acquisition, symptoms": (100, lambda c: add_disease_with_symptoms(c, 0.75, 5)),
    "Best AUC 0.95, random acquisition, symptoms": (34, lambda c: add_disease_with_symptoms(c, 0.95, 5, 12)),
    "Best AUC 0.80, patients move more": (100, lambda c: add_disease_and_motion(c, 0)),
    "The same, and the scans follow motion": (100, lambda c: add_disease_and_motion(c, 1)),
}
DESIGNS = {
    "A number": number,
    "A number that follows age and site": lambda c: number(c, True),
    "A number that follows motion with error": add_number_and_noisy_motion,
    "Paired": paired,
    "Paired, with more motion in one condition": lambda c: paired(c, True),
    "Half held out, age": held_out,
    "5 sites, regressed out": regressed,
    "A prior": with_prior,
    "Three classes, age": three_classes,
}


def made(scenario, size, seed, repeats=None):
    cohort = Cohort(np.random.default_rng([seed, size]), size)
    cohort.settings = replace(cohort.settings, repeats=repeats)
    scenario(cohort)
    return cohort


def rates(scenario, size, repeats=None):
    """Return the share whose plain interval lies above chance, and the share called better than chance."""
    found = each(lambda seed: made(scenario, size, seed, repeats).result())
    plain = np.mean([one["auc_low"] > 0.5 if "auc" in one else one["r_low"] > 0 for one in found])
    return f"{plain:.1%}", f"{np.mean([one['better'] for one in found]):.1%}"


def covered(size, seed):
    """Whether each interval holds what the procedure, trained on as many people, reaches on 2,000 new ones."""
    cohort = Cohort(np.random.default_rng([seed, size]), size + 2000, dimensions=10)
    number(cohort)
    cohort.target = cohort.target + 0.7 * cohort.points[:, 0]
    points, target = cohort.points[size:], cohort.target[size:]
    cohort.size, cohort.points, cohort.target = size, cohort.points[:size], cohort.target[:size]
    stacks, sample = cohort.inputs()
    train = np.arange(round(0.8 * size))
    fit = fit_all(stacks, sample, train, cohort.settings, costs=COSTS)["connectome"]
    scale = cohort.points[train].var(axis=0).sum()
    predicted = points @ cohort.points[train].T @ fit.terms[0][1].coefficients[:, 0] / scale + fit.intercepts
    misses = predicted - target
    truth = {
        "r": np.corrcoef(predicted, target)[0, 1],
        "r2": 1 - np.mean(misses**2) / target.var(),
        "mae": np.abs(misses).mean(),
    }
    found = cohort.result()
    return [found[f"{name}_low"] <= value <= found[f"{name}_high"] for name, value in truth.items()]


def permutation_p(scenario, seed):
    cohort = made(scenario, 40, seed, repeats=1)
    stacks, sample = cohort.inputs()
    test = PermutationTest(stacks, sample, "nested", cohort.settings)
    null = [each["z"] for each in test.null(range(19), None) if each["method"] == "connectome"]
    return p_value(test.observed["connectome"], null)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["null", "power", "maps", "designs", "coverage", "permutations"])
    parser.add_argument("--cohorts", type=int, default=500)
    parser.add_argument("--repeats", type=int, help="splits into folds of the parts null and designs")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--match", default="", help="regular expression that selects rows by their names")
    given = parser.parse_args()

    def select_rows(scenarios):
        return [(name, scenario) for name, scenario in scenarios.items() if re.search(given.match, name)]

    def each(work):
        return Parallel(given.jobs)(delayed(work)(seed) for seed in range(given.cohorts))

    if "power" in given.parts:
        row("Disease", "n", "Plain", "Verdict")
        for name, (size, scenario) in select_rows(POWER):
            row(name, size, *rates(scenario, size))
    if "null" in given.parts:
        row("No disease", *(f"n = {size}: plain | verdict" for size in SIZES))
        for name, scenario in select_rows(NULL):
            row(name, *(rate for size in SIZES for rate in rates(scenario, size, given.repeats)))
    if "maps" in given.parts:
        row("No disease; a region is named", *(f"n = {size}" for size in SIZES))
        for name, scenario in select_rows({"Unequal variance": add_unequal_variance} | NULL):
            shares = (np.mean(each(lambda seed, n=n, s=scenario: made(s, n, seed).is_region_named())) for n in SIZES)
            row(name, *(f"{share:.1%}" for share in shares))
    if "designs" in given.parts:
        row("No disease, n = 100", "Plain", "Verdict")
        for name, scenario in select_rows(DESIGNS):
            row(name, *rates(scenario, 100, given.repeats))
    if "coverage" in given.parts:
        row("n", "r", "R²", "MAE")
        for size in (33, 100):
            row(size, *(f"{share:.1%}" for share in np.mean(each(lambda seed, n=size: covered(n, seed)), axis=0)))
    if "permutations" in given.parts:
        row("No disease, n = 40, 19 shuffles", "p ≤ 0.05", "p ≤ 0.25", "p ≤ 0.5")
        for name in ("No confound", "Age, linear", "20 sites"):
            values = np.array(each(lambda seed, name=name: permutation_p(NULL[name], seed)))
            row(name, *(f"{np.mean(values <= level):.1%}" for level in (0.05, 0.25, 0.5)))
