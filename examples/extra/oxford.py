"""Lays out Oxford's download of the 17 flowers for `reproduce` and `recognize`.

pip install scipy && python oxford.py jpg/ datasplits.mat flowers17/
"""

import argparse
import shutil
from pathlib import Path

from scipy.io import loadmat

# The download has no labels: each 80 consecutive images are a class, in this order.
CLASSES = (
    "daffodil",
    "snowdrop",
    "lilyvalley",
    "bluebell",
    "crocus",
    "iris",
    "tigerlily",
    "tulip",
    "fritillary",
    "sunflower",
    "daisy",
    "coltsfoot",
    "dandelion",
    "cowslip",
    "buttercup",
    "windflower",
    "pansy",
)
SETS = {"trn": "train", "val": "val", "tst": "test"}


def place(number: int) -> str:
    return f"{CLASSES[(number - 1) // 80]}/image_{number:04}.jpg"


def lay_out(pictures: Path, splits: Path, out: Path) -> None:
    numbers = loadmat(str(splits))
    for number in range(1, 80 * len(CLASSES) + 1):
        target = out / "images" / place(number)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(pictures / target.name, target)
    for split in (1, 2, 3):
        rows = [
            f"{place(int(number))},{name}\n"
            for key, name in SETS.items()
            for number in numbers[f"{key}{split}"].ravel()
        ]
        (out / f"split{split}.csv").write_text("path,set\n" + "".join(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="the folder of image_0001.jpg, …")
    parser.add_argument("splits", type=Path, help="datasplits.mat")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    try:
        lay_out(args.pictures, args.splits, args.out)
    except (OSError, ValueError, KeyError) as error:
        raise SystemExit(f"error: {error!r}") from error
