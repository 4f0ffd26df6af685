"""Dealing people into folds, and shuffling their targets. A group is never taken apart.

A set of splits is repeats × rows: the fold in which each row is tested, or one of the two marks below.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .sample import Sample

TRAINS_ONLY = -1
UNUSED = -2
MAX_SITE_FOLDS = 10  # ADNI has fifty sites, and each fold is a whole search.


def stratified_folds(sample: Sample, rows: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal the rows' groups to the folds like cards, class by class and site by site, so that each is spread evenly."""
    _, first, member, sizes = np.unique(sample.groups[rows], return_index=True, return_inverse=True, return_counts=True)
    kinds = np.bincount(member, sample.target[rows]) / sizes
    if sample.numeric:
        kinds[:] = kinds.argsort(kind="stable").argsort() // (4 * folds)
    sites = sample.sites[rows][first]
    order = np.lexsort((rng.random(len(first)), rng.permutation(sites.max() + 1)[sites], sizes, kinds))
    assigned = np.empty(len(first), int)
    assigned[order] = np.arange(len(first)) % folds
    return assigned[member]


def repeated_folds(sample: Sample, folds: int, repeats: int, seed: int) -> np.ndarray:
    splits = np.full((repeats, len(sample.target)), UNUSED)
    for repeat, row in enumerate(splits):
        row[sample.trainable] = stratified_folds(sample, sample.trainable, folds, np.random.default_rng([seed, repeat]))
    return splits


def site_folds(sample: Sample) -> np.ndarray:
    """Return folds of whole sites. Sites that share a family stay together, and one that is needed only trains."""
    rows = sample.trainable
    members = coo_array((np.ones(len(rows)), (sample.sites[rows], sample.groups[rows]))).tocsr()
    blocks = connected_components(members @ members.T)[1][sample.sites[rows]]
    sizes = np.bincount(blocks)
    fold_of = np.zeros(len(sizes), int)
    filled = np.zeros(MAX_SITE_FOLDS)
    for block in np.argsort(-sizes, kind="stable"):
        fold_of[block] = filled.argmin()
        filled[fold_of[block]] += sizes[block]
    folds = np.full(len(sample.target), UNUSED)
    folds[rows] = fold_of[blocks]
    for fold in np.unique(fold_of):
        if sample.smallest(rows[fold_of[blocks] != fold]) < 2:
            folds[folds == fold] = TRAINS_ONLY
    return folds[None]


def held_out_folds(sample: Sample) -> np.ndarray:
    return np.where(sample.held_out, 0, TRAINS_ONLY)[None]


def large_sites(sample: Sample, folds: int) -> np.ndarray:
    """Number each row's site from 1. Sites with under three people in a fold are too small, and share 0."""
    return np.where(np.bincount(sample.sites)[sample.sites] >= 3 * folds, sample.sites + 1, 0)


def shuffled(sample: Sample, strata: np.ndarray, rng: np.random.Generator) -> Sample:
    """Return the sample with its target permuted within each stratum."""
    return replace(sample, target=sample.target[next(generate_permutations(sample, strata, rng))])


def generate_permutations(sample: Sample, strata: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield permutations of the rows within each stratum.

    Groups of one size are exchanged whole, and then permuted among their members. In a paired design, each
    person's conditions are permuted and nothing is exchanged.
    """
    members = defaultdict(list)
    for row, group in enumerate((sample.groups if sample.persons is None else sample.persons).tolist()):
        members[group].append(row)
    exchangeable = defaultdict(list)
    for rows in members.values():
        exchangeable[strata[rows[0]], len(rows)].append(rows)
    blocks = list(map(np.array, exchangeable.values()))
    while True:
        order = np.arange(len(sample.target))
        for block in blocks:
            order[block] = rng.permuted(block if sample.persons is not None else rng.permutation(block), axis=1)
        yield order
