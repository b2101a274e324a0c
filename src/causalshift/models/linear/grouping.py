"""Moments that stay small when there are many environments and many columns."""

from typing import Any

import numpy as np

from causalshift.base.arrays import Integers
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partitions
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.models.linear.reference import reference_candidates
from causalshift.validation.reference import named_reference

SHARED = 10  # groups, enough to choose a value by holding them out
_SCATTER_BYTES = 2**25  # covariances are kept apart up to this size, or a tenth of X


def shared_groups(data: Dataset, reference: Any, *, shared: int = SHARED, automatic: bool = True) -> Integers | None:
    """Where one scatter each would take much memory, pool all environments but the possible references."""
    labels, width = data.environments.labels, data.joint.width
    if len(labels) <= shared + 1 or len(labels) * width**2 <= max(_SCATTER_BYTES / 8, len(data) * width / 10):
        return None
    apart = np.zeros(len(labels), bool)
    if reference is not None:
        apart[named_reference(reference, labels)] = True
    elif automatic:
        apart[reference_candidates(data.environments.counts, data.X.width)] = True
    if (~apart).sum() <= shared:
        return None
    groups, others = shared + np.cumsum(apart) - 1, np.flatnonzero(~apart)
    if data.time_order is None:
        groups[others] = np.arange(len(others)) % shared
    else:  # neighbours in time share, so that a group can be predicted from earlier ones
        time = {label: place for place, label in enumerate(data.time_order)}
        groups[sorted(others, key=lambda code: time[labels[code]])] = np.arange(len(others)) * shared // len(others)
    return groups


def compact_moments(data: Dataset | Partitions, reference: Any = None) -> Moments:
    """The moments, with environments sharing a scatter where one each would take much memory."""
    return moments_of(data, shared_groups(data, reference) if isinstance(data, Dataset) else None)


def moments_to_keep(data: Dataset) -> Moments | None:
    """For `diagnose`, where a fit has no other use for them: so only if they are cheap."""
    return compact_moments(data) if data.joint.width <= 500 else None
