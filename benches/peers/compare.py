"""Times this crate and its peers in turn, on the same input and one thread each.

Prints a Markdown table. Fails if a result of this crate is worse than the peer's.
"""

import argparse
import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chart
import numpy as np
import ours
import peers
from inputs import LAMBDA, WIDTH, Inputs, learned, pick, unit
from ours import Array, Timed


@dataclass
class Contest:
    work: str
    peer: str
    run_ours: Callable[[], Timed]
    run_peer: Callable[[], Timed]
    loss: Callable[[Array], float]
    """What both sides minimise."""
    slack: float = 1e-6
    """The share by which our loss may exceed the peer's."""
    same_problem: bool = True
    """Whether a peer's loss far above ours means that the peer went wrong."""
    slow: bool = False
    """Whether one turn is long enough to even out the noise."""


def objective(problem: dict[str, Array], weight: float, codes: Array) -> float:
    codes = codes.astype(np.float64)
    error = np.square(problem["signals"] - codes @ problem["dictionary"]).sum()
    return float((error + weight * np.abs(codes).sum()) / len(codes))


def lasso(
    work: str, problem: dict[str, Array], weight: float = LAMBDA, job: str = "lasso"
) -> Contest:
    return Contest(
        f"{work}, {len(problem['dictionary']):,} atoms",
        f"`spams.lasso` f{8 * problem['signals'].itemsize}",
        partial(ours.run, job, problem, **{"lambda": weight}),
        partial(peers.spams_lasso, problem, weight),
        partial(objective, problem, weight),
    )


def lasso_contests(inputs: Inputs) -> Iterator[Contest]:
    for problem in inputs.problems:
        yield lasso("lasso f32", problem)


def variant_contests(inputs: Inputs) -> Iterator[Contest]:
    for problem in inputs.problems[:2]:
        wide = {name: rows.astype(np.float64) for name, rows in problem.items()}
        yield lasso("lasso f64", wide)
        if platform.machine() in ("x86_64", "AMD64"):
            yield lasso("lasso f32 held to AVX2", problem, job="lasso-avx2")

    problem = inputs.problems[0]
    singly = lasso("one signal at a time", problem, job="lasso-singly")
    singly.peer, singly.run_peer = "this crate's batch", lasso("", problem).run_ours
    yield singly

    few = {**problem, "signals": problem["signals"][:500]}
    scikit = lasso("lasso f32, 500 signals", few)
    scikit.peer = "scikit-learn `lasso_cd`"
    scikit.run_peer = partial(peers.scikit_lasso, few, LAMBDA)
    yield scikit


def shape_contests(inputs: Inputs) -> Iterator[Contest]:
    train, _, test, _ = inputs.faces
    yield lasso("8 × 8 patches", inputs.patches())
    yield lasso("300-d faces", {"dictionary": train, "signals": test}, 0.01)
    yield lasso("768-d vectors", inputs.embeddings(), 0.1)


def omp_contests(inputs: Inputs) -> Iterator[Contest]:
    for given in inputs.problems:
        # SPAMS assumes unit atoms.
        problem = {**given, "dictionary": unit(given["dictionary"])}
        yield Contest(
            f"OMP, 10 non-zeros, {len(problem['dictionary']):,} atoms",
            "`spams.omp`",
            partial(ours.run, "omp", problem, non_zeros=10),
            partial(peers.spams_omp, problem, 10),
            partial(objective, problem, 0),
            slack=1e-5,
        )


def learning_contests(inputs: Inputs) -> Iterator[Contest]:
    held_out, train = inputs.descriptors[:8000], inputs.descriptors[8000:]

    def loss(dictionary: Array) -> float:
        problem = {"dictionary": dictionary, "signals": held_out}
        codes = ours.run("lasso", problem, **{"lambda": LAMBDA})[1]
        return objective(problem, LAMBDA, codes)

    def learn(epochs: int) -> Timed:
        settings = {"atoms": 256, "lambda": LAMBDA, "epochs": epochs}
        return ours.run("learn", {"signals": train}, **settings)

    peer = partial(peers.spams_learn, train, 256, LAMBDA, 300)
    goal = loss(peer()[1])
    epochs = next((n for n in range(1, 20) if loss(learn(n)[1]) <= goal), 20)
    passes = "1 pass" if epochs == 1 else f"{epochs} passes"
    work = f"learning 256 atoms from {len(train):,} descriptors, {passes}"
    name = "`spams.trainDL`, 300 batches"
    yield Contest(work, name, partial(learn, epochs), peer, loss, slow=True)


def svm_contests(inputs: Inputs) -> Iterator[Contest]:
    images, labels = inputs.images
    tensors = {"images": images, "dictionary": learned(inputs.descriptors, 256, 0.3)}
    features = unit(ours.run("pool", tensors, width=WIDTH, **{"lambda": 0.3})[1])
    signs = np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)

    def loss(weights: Array) -> float:
        weights = weights.astype(np.float64)
        margins = signs * (features @ weights[:, :-1].T + weights[:, -1])
        hinge = np.square(np.maximum(0, 1 - margins)).sum()
        return float(0.5 * np.square(weights).sum() + 5 * hinge)

    run = partial(ours.run, "svm", {"signals": features, "labels": labels[:, None]})
    # The peer gets the loosest tolerance at which it comes within 1e-3 of us.
    goal = loss(run()[1]) * (1 + 1e-3)
    choices = [partial(peers.liblinear, features, labels, 0.3**n) for n in range(1, 9)]
    peer = next((peer for peer in choices if loss(peer()[1]) <= goal), choices[-1])
    work = f"linear SVM, {len(features)} × {features.shape[1]:,} pooled features"
    yield Contest(work, "`LinearSVC`", run, peer, loss, slack=1e-3)


def sift_contests(inputs: Inputs) -> Iterator[Contest]:
    images = pick(inputs.images[0], 100)
    yield Contest(
        f"dense SIFT, {len(images)} images",
        "VLFeat, flat window",
        partial(ours.run, "sift", {"images": images}, width=WIDTH),
        partial(peers.vlfeat_sift, images, WIDTH),
        # The descriptors are defined differently, so only their numbers must agree.
        lambda descriptors: -len(descriptors),
        slack=0.05,
    )


def face_contests(method: str, inputs: Inputs) -> Iterator[Contest]:
    train, labels, test, truth = inputs.faces
    column = labels[:, None].astype(np.float32)
    tensors = {"signals": train, "labels": column, "test": test}

    def errors(scores: Array) -> float:
        return float(np.mean(np.unique(labels)[scores.argmax(axis=1)] != truth))

    fddl = Contest(
        "FDDL, 7 atoms a class, 10 rounds",
        "`dictol`",
        partial(ours.run, "fddl", tensors, atoms=7, rounds=10),
        partial(peers.dictol_fddl, train, labels, test, 10),
        errors,
        slack=0.1,
        same_problem=False,
        slow=True,
    )
    dksvd = Contest(
        "D-KSVD, 500 atoms, 30 non-zeros, 20 + 20 rounds",
        "`dictlearn`",
        partial(ours.run, "dksvd", tensors, atoms=500, non_zeros=30),
        partial(peers.dictlearn_dksvd, train, labels, test),
        errors,
        slack=0.1,
        same_problem=False,
        slow=True,
    )
    yield fddl if method == "fddl" else dksvd


GROUPS: dict[str, Callable[[Inputs], Iterator[Contest]]] = {
    "lasso": lasso_contests,
    "variants": variant_contests,
    "shapes": shape_contests,
    "omp": omp_contests,
    "learning": learning_contests,
    "svm": svm_contests,
    "sift": sift_contests,
    "fddl": partial(face_contests, "fddl"),
    "dksvd": partial(face_contests, "dksvd"),
}


def hold(contest: Contest, turns: int) -> tuple[float, bool]:
    """Prints a row. Returns its ratio, and whether our result is as good."""
    our_times, peer_times = [], []
    for _ in range(1 if contest.slow else turns):
        peer_seconds, peer_result = contest.run_peer()
        our_seconds, our_result = contest.run_ours()
        our_times.append(our_seconds)
        peer_times.append(peer_seconds)
    our_loss, peer_loss = contest.loss(our_result), contest.loss(peer_result)
    agrees = our_loss <= peer_loss + contest.slack * abs(peer_loss)
    if contest.same_problem and peer_loss > our_loss + 0.05 * abs(our_loss):
        sys.exit(f"error: {contest.peer} did not solve {contest.work}")
    ratio = min(peer_times) / min(our_times)
    cells = [
        contest.work,
        contest.peer,
        f"{min(our_times):.3f}",
        f"{min(peer_times):.3f}",
        f"**{ratio:.3g}×**",
        f"{abs(our_loss):.8g}" + ("" if agrees else " (worse)"),
        f"{abs(peer_loss):.8g}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return ratio, agrees


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/peers/run", description=__doc__)
    add = parser.add_argument
    add("problems", nargs="*", type=Path, help="f32 files as the encode example reads")
    add("--images", type=Path, help="a folder with one sub-folder of pictures a class")
    add("--faces", nargs=2, type=Path, help="training and test CSV files, label first")
    add("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    add("--turns", type=int, default=5, help="each side's best time counts")
    add("--chart", type=Path, help="draw the ratios to SPAMS in this SVG file")
    args = parser.parse_args()

    inputs = Inputs(args.problems, args.images, args.faces)
    print("| work | peer | ours, s | peer, s | ratio | our result | peer's result |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    contests = (contest for name in args.only for contest in GROUPS[name](inputs))
    rows = [(contest, *hold(contest, max(1, args.turns))) for contest in contests]
    if args.chart:
        bars = [(c.work.split(" from")[0], r) for c, r, _ in rows if "spams" in c.peer]
        svg = chart.bars("Times as fast as SPAMS, on one thread", bars)
        args.chart.write_text(svg, encoding="utf-8")
    if not all(agrees for _, _, agrees in rows):
        sys.exit("error: a result is worse than the peer's")


if __name__ == "__main__":
    main()
