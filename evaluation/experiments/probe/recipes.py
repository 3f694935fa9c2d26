"""The two ways of fitting a linear probe. Neither sees anything of the test clips."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocaleval.evaluation.experiments.probe.folds import Integers, folds_of

Matrix = NDArray[Any]
#: Takes standardised training and test features, the training groups, and several labellings of
#: the training clips, the true one first. Returns the test predictions under each labelling.
Recipe = Callable[[Matrix, Matrix, Integers, Sequence[Integers]], list[Integers]]

# The values of scikit-learn's C to choose from, for rows whose mean squared length is 1.
_STRENGTHS = (1.0, 10.0, 100.0, 1000.0, 10_000.0)
_DEFAULT_STRENGTH = 100.0
_INNER_FOLDS = 3
_MOST_NARROWED = 5000  # With more clips, their inner products would take too much memory.


def standardise(train: Matrix, test: Matrix) -> None:
    """Z-score both in place, by the training clips alone. A deviation under 1e-6 becomes 1."""
    mean = train.mean(axis=0, dtype=np.float64).astype(np.float32)
    train -= mean
    deviation = np.sqrt(np.einsum("ij,ij->j", train, train) / len(train))
    deviation[deviation < 1e-6] = 1
    train /= deviation
    test -= mean
    test /= deviation


def logistic(
    train: Matrix, test: Matrix, groups: Integers, labellings: Sequence[Integers]
) -> list[Integers]:
    """Fit L2 logistic regression, with its penalty cross-validated within the training clips."""
    from sklearn import config_context

    train, test = narrowed(train, test)
    # The fits are many and small, so checking their settings would take much of the time.
    with config_context(skip_parameter_validation=True):
        strength = _best_strength(train, labellings[0], groups)
        return [next(_fitted(train, labels, [strength])).predict(test) for labels in labellings]


def narrowed(train: Matrix, test: Matrix) -> tuple[Matrix, Matrix]:
    """Scale the rows, and rewrite those of a few wide clips in as few dimensions.

    An L2-penalised fit depends only on inner products, which a pivoted Cholesky factor keeps.
    """
    from scipy import linalg

    clips, width = train.shape
    if clips >= min(width, _MOST_NARROWED):
        train /= width**0.5
        test /= width**0.5
        return train, test
    own, other = ((rows @ train.T).astype(np.float64) / width for rows in (train, test))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(own, tol=1e-4, lower=True)
    if not rank:
        return own[:, :1], other[:, :1]
    basis, chosen = factor[:rank, :rank], pivots[:rank] - 1
    first, second = (
        linalg.solve_triangular(basis, products[:, chosen].T, lower=True).T
        for products in (own, other)
    )
    return first, second


def _best_strength(rows: Matrix, labels: Integers, groups: Integers) -> float:
    """Return the C with the least log loss on held-out groups."""
    folds, losses = folds_of(groups, labels, _INNER_FOLDS), []
    for held in (folds == fold for fold in np.unique(folds)):
        if len(np.unique(labels[~held])) < 2:
            continue
        loss = []
        for model in _fitted(rows[~held], labels[~held], _STRENGTHS):
            right = (model.predict_proba(rows[held]) * (model.classes_ == labels[held, None])).sum(
                1
            )
            loss.append(-np.log(np.maximum(right, 1e-6)).sum())
        losses.append(loss)
    return _STRENGTHS[int(np.sum(losses, axis=0).argmin())] if losses else _DEFAULT_STRENGTH


def _fitted(rows: Matrix, labels: Integers, strengths: Sequence[float]) -> Iterator[Any]:
    """Yield the model at each strength in turn, each fit starting from the last."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(warm_start=True, max_iter=300)
    for strength in strengths:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=strength).fit(rows, labels)
        yield model


def authors(
    train: Matrix, test: Matrix, groups: Integers, labellings: Sequence[Integers]
) -> list[Integers]:
    """Train one linear layer as VocalGrad's authors do. More than two classes get a softmax."""
    import torch

    is_accelerated = torch.accelerator.is_available()
    device = torch.accelerator.current_accelerator() if is_accelerated else "cpu"
    rows, unseen = (torch.from_numpy(matrix).to(device) for matrix in (train, test))
    functional, predictions = torch.nn.functional, []
    for labels in labellings:
        classes, numbers = np.unique(labels, return_inverse=True)
        targets, is_binary = torch.from_numpy(numbers).to(device), len(classes) == 2
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.default_generator.manual_seed(1234)
            layer = torch.nn.Linear(rows.shape[1], 1 if is_binary else len(classes)).to(device)
            optimiser = torch.optim.AdamW(layer.parameters(), lr=1e-3, weight_decay=1e-4)
            for batch in (b for _ in range(200) for b in torch.randperm(len(rows)).split(512)):
                logits, wanted = layer(rows[batch]), targets[batch]
                if is_binary:
                    loss = functional.binary_cross_entropy_with_logits(logits[:, 0], wanted.float())
                else:
                    loss = functional.cross_entropy(logits, wanted)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        logits = layer(unseen).detach().cpu().numpy()
        predictions.append(classes[(logits[:, 0] >= 0) * 1 if is_binary else logits.argmax(1)])
    return predictions


RECIPES: dict[str, Recipe] = {"logistic": logistic, "authors": authors}
