"""The participant level beside plain nilearn.

Three full-size simulated participants are fitted with three designs, and their maps are written.
"""

import argparse
import gzip
import shutil
import sys
from pathlib import Path

from joblib import Parallel, delayed
from measure import DATA, TRIALWISE, Cost, print_table, process

from trialwise import simulate_study

NAMES = ["sub-01", "sub-02", "sub-03"]
DELTA = '[glm.delta]\nmodulators = { outcome = ["delta"] }\n'
ALPHA = '[glm.alpha]\nmodulators = { outcome = ["alpha"] }\n'
PEERS = ["documented", "tuned", "inflate", "documented_one", "arma_one"]
PEER_SCRIPT = Path(__file__).with_name("peers.py")


def recompress(path):
    """Use zlib, as fMRIPrep does, in case our own compressor's files are quicker to read."""
    recompressed = path.with_suffix(".new")
    with gzip.open(path) as source, gzip.open(recompressed, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target, 2**22)
    recompressed.replace(path)


def full_size_study():
    """The dataset, in which are study files with three designs and with one."""
    bids = DATA / "full"
    text = simulate_study(bids, len(NAMES), voxel_size=2, dtype="float32").read_text()
    if not (bids / "three.toml").exists():
        Parallel(-1, prefer="threads")(map(delayed(recompress), bids.rglob("*_bold.nii.gz")))
    before_glms = text[: text.index("[glm.")]
    ppi_onwards = text[text.index("[ppi.") :]
    rois_onwards = text[text.index("[rois]") :]
    (bids / "one.toml").write_text(before_glms + DELTA + rois_onwards)
    (bids / "three.toml").write_text(before_glms + DELTA + ALPHA + ppi_onwards)
    return bids


def cost_of_each(names, *command):
    """The seconds for each of the participants that a command analyses, and its peak memory."""
    seconds, peak_gb = process(*command)
    return Cost(seconds / len(names), peak_gb)


def ours(bids, config, out):
    shutil.rmtree(out, ignore_errors=True)
    return cost_of_each(
        NAMES, *TRIALWISE, "run", bids, out, "participant", "--config", bids / config
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=PEERS)
    parser.add_argument(
        "--peer-participants", type=int, default=1, help="nilearn takes minutes for each"
    )
    options = parser.parse_args()
    bids = full_size_study()
    results = DATA / "results"
    # This compiles the kernels, and brings the files into the page cache for all.
    ours(bids, "three.toml", results)
    costs = {
        "trialwise, one design": ours(bids, "one.toml", results),
        "trialwise": ours(bids, "three.toml", results),
    }
    for peer in options.peers:
        names = NAMES if peer == "inflate" else NAMES[: options.peer_participants]
        command = [sys.executable, PEER_SCRIPT, peer, bids, results, DATA / "peer", *names]
        costs[peer] = cost_of_each(names, *command)
    rows = [
        [name, *cost, cost.seconds / costs["trialwise"].seconds] for name, cost in costs.items()
    ]
    print_table(["", "Seconds a participant", "Peak GB", "Time against trialwise"], rows)


if __name__ == "__main__":
    main()
