"""The participant level beside plain nilearn: three full-size simulated participants, three designs, maps written."""

import argparse
import gzip
import shutil
import sys
from pathlib import Path

from joblib import Parallel, delayed
from measure import DATA, TRIALWISE, print_table, process

from trialwise import simulate_study

NAMES = ["sub-01", "sub-02", "sub-03"]
DELTA = '[glm.delta]\nmodulators = { outcome = ["delta"] }\n'
ALPHA = '[glm.alpha]\nmodulators = { outcome = ["alpha"] }\n'


def recompress(path):
    """Use zlib, as fMRIPrep does, in case our own compressor's files are quicker to read."""
    with (
        gzip.open(path) as source,
        gzip.open(path.with_suffix(".new"), "wb", compresslevel=1) as target,
    ):
        shutil.copyfileobj(source, target, 2**22)
    path.with_suffix(".new").replace(path)


def full_size_study():
    """The dataset, and its study files with three designs and with one."""
    bids = DATA / "full"
    text = simulate_study(bids, len(NAMES), voxel_size=2, dtype="float32").read_text()
    if not (bids / "three.toml").exists():
        Parallel(-1, prefer="threads")(map(delayed(recompress), bids.rglob("*_bold.nii.gz")))
    head, tail = text[: text.index("[glm.")], text[text.index("[ppi.") :]
    (bids / "one.toml").write_text(head + DELTA + tail[tail.index("[rois]") :])
    (bids / "three.toml").write_text(head + DELTA + ALPHA + tail)
    return bids


def ours(bids, config, out):
    shutil.rmtree(out, ignore_errors=True)
    return process(*TRIALWISE, "run", bids, out, "participant", "--config", bids / config)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers",
        nargs="*",
        default=["documented", "tuned", "inflate", "documented_one", "arma_one"],
    )
    parser.add_argument(
        "--peer-participants", type=int, default=1, help="nilearn takes minutes for each"
    )
    options = parser.parse_args()
    names, bids, results = NAMES[: options.peer_participants], full_size_study(), DATA / "results"
    ours(
        bids, "three.toml", results
    )  # compiles the kernels, and brings the files into the page cache for all
    found = {
        "trialwise, one design": ours(bids, "one.toml", results),
        "trialwise": ours(bids, "three.toml", results),
    }
    for peer in options.peers:
        script = Path(__file__).with_name("peers.py")
        own = NAMES if peer == "inflate" else names
        seconds, gb = process(sys.executable, script, peer, bids, results, DATA / "peer", *own)
        found[peer] = seconds * len(NAMES) / len(own), gb
    rows = [
        [name, seconds / len(NAMES), gb, seconds / found["trialwise"][0]]
        for name, (seconds, gb) in found.items()
    ]
    print_table(["", "Seconds a participant", "Peak GB", "Time against trialwise"], rows)


if __name__ == "__main__":
    main()
