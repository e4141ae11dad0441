"""Runs the other libraries. Each function times only the library's own work."""

import contextlib
import ctypes
import ctypes.util
import io
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import spams
from dictlearn.classification import DDLClassifier
from dictol.LRSDL import LRSDL
from ours import Array, Timed
from sklearn.decomposition import sparse_encode
from sklearn.svm import LinearSVC


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        started = time.perf_counter()
        result = work()
        return time.perf_counter() - started, result


def spams_lasso(problem: dict[str, Array], weight: float) -> Timed:
    x, atoms = problem["signals"].T, problem["dictionary"].T
    seconds, codes = timed(
        lambda: spams.lasso(x, D=atoms, lambda1=weight / 2, numThreads=1)
    )
    return seconds, codes.toarray().T


def scikit_lasso(problem: dict[str, Array], weight: float) -> Timed:
    x, atoms = problem["signals"], problem["dictionary"]
    return timed(
        lambda: sparse_encode(x, atoms, algorithm="lasso_cd", alpha=weight / 2)
    )


def spams_omp(problem: dict[str, Array], non_zeros: int) -> Timed:
    x, atoms = problem["signals"].T, problem["dictionary"].T
    # Left out, these two can take any value, and SPAMS then stops at once.
    stops = {"eps": 0.0, "lambda1": 0.0}
    seconds, codes = timed(
        lambda: spams.omp(x, atoms, L=non_zeros, numThreads=1, **stops)
    )
    return seconds, codes.toarray().T


def spams_learn(signals: Array, atoms: int, weight: float, batches: int) -> Timed:
    settings = {"K": atoms, "lambda1": weight / 2, "batchsize": 512, "iter": batches}
    seconds, dictionary = timed(
        lambda: spams.trainDL(signals.T, numThreads=1, verbose=False, **settings)
    )
    return seconds, dictionary.T


def liblinear(signals: Array, labels: Array, tolerance: float) -> Timed:
    svm = LinearSVC(C=5, tol=tolerance, dual=True, random_state=0)
    wide = signals.astype(np.float64)
    seconds, _ = timed(lambda: svm.fit(wide, labels))
    return seconds, np.column_stack([svm.coef_, svm.intercept_])


def dictol_fddl(train: Array, labels: Array, test: Array, rounds: int) -> Timed:
    """LRSDL without shared atoms is FDDL. It wants classes 1, 2, … in order."""
    classes = np.unique(labels, return_inverse=True)[1] + 1
    order = np.argsort(classes, kind="stable")
    np.random.seed(0)
    model = LRSDL(lambd=0.005, lambd2=0.05, eta=0, k=7, k0=0)
    x = train[order].T.astype(np.float64)
    seconds, _ = timed(lambda: model.fit(x, list(classes[order]), iterations=rounds))
    predicted = np.asarray(timed(lambda: model.predict(test.T))[1], dtype=int)
    return seconds, np.eye(classes.max())[predicted - 1]


def dictlearn_dksvd(train: Array, labels: Array, test: Array) -> Timed:
    model = DDLClassifier(
        500,
        n_nonzero_coefs=30,
        max_iter=20,
        init_method="trained",
        ridge_gamma=1.0,
        random_state=0,
    )
    seconds, _ = timed(lambda: model.fit(train, labels))
    return seconds, model.predict(test)[:, None] == np.unique(labels)


def vlfeat_sift(images: Array, width: int) -> Timed:
    """The result has an empty row for each descriptor."""
    path = ctypes.util.find_library("vl")
    if path is None:
        raise SystemExit("VLFeat is missing: install it, or leave out `sift` by --only")
    vl = ctypes.CDLL(path)
    vl.vl_dsift_new_basic.restype = ctypes.POINTER(ctypes.c_int)
    sift = vl.vl_dsift_new_basic(width, images.shape[1] // width, 6, 4)
    # Its accessors are inline, so these are places in VlDsiftFilter, counted in ints.
    use_flat_window, frames = 13, 16
    sift[use_flat_window] = 1
    pointers = [ctypes.c_void_p(image.ctypes.data) for image in images]
    seconds, _ = timed(lambda: [vl.vl_dsift_process(sift, at) for at in pointers])
    count = sift[frames] * len(images)
    vl.vl_dsift_delete(sift)
    return seconds, np.empty((count, 0))
