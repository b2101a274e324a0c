"""Folds of whole environments, for scikit-learn's searches and cross-validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from causalshift.base.arrays import Integers
from causalshift.base.errors import InputError, counted
from causalshift.base.labels import encode_labels, find_label
from causalshift.base.settings import check_count
from causalshift.data.dataset import check_indexes, check_length
from causalshift.validation.folds import stratified_group_folds


class EnvironmentSplit(BaseCrossValidator):
    """Hold out whole environments, and keep the reference in every training set.

    Each other environment is held out once. They are assigned to the folds in order of size.

    Parameters
    ----------
    n_splits : int
        The number of folds, from 2 to the number of environments besides the reference.
    reference : label, optional
        The environment that is never held out. By default all are held out in turn.

    Examples
    --------
    >>> folds = EnvironmentSplit(reference="control")
    >>> search = GridSearchCV(DRIG(reference="control"), {"gamma": [1, 2, 5]}, cv=folds)
    >>> search.fit(X, y, groups=site, environment=site)
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, reference: Any = None) -> None:
        self.n_splits = n_splits
        self.reference = reference

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds. The arguments are ignored."""
        return check_count("n_splits", self.n_splits, least=2)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Integers, Integers]]:
        """Generate the training rows and the held-out rows of each fold.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : ignored
        groups : labels of shape (n,)
            Each row's environment.

        Yields
        ------
        train, test : ndarray
            The positions of the rows.
        """
        if groups is None:
            raise InputError("EnvironmentSplit needs each row's environment. Pass the labels as groups= too.")
        check_indexes(X=X, groups=groups)
        environments, n_splits = encode_labels(groups, "groups"), self.get_n_splits()
        check_length("groups", len(environments.codes), np.shape(X)[0])
        candidates = np.arange(len(environments.labels))
        if self.reference is not None:
            candidates = np.delete(candidates, find_label(self.reference, environments.labels, "reference"))
        if len(candidates) < n_splits:
            raise InputError(
                f"{counted(len(candidates), 'environment')} can be held out, too few for n_splits={n_splits}. "
                "Lower n_splits, or use more environments."
            )
        for fold in stratified_group_folds(candidates, environments.counts.astype(float), n_splits):
            held_out = np.isin(environments.codes, fold)
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out)
