"""Learns to cross a slippery lake. One actor a CPU fills a replay buffer that stays on the disk."""

import json
import os
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

# Outside the workdir, which each run uploads anew.
BUFFER = Path.home() / "replay-buffer"

LAKE = [
    "S.....",
    ".O..O.",
    "......",
    "..O...",
    "O....O",
    "...O.G",
]
SIZE = len(LAKE)
CELLS = "".join(LAKE)
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
SLIP, DISCOUNT, EPISODES = 0.2, 0.98, 400


def play(q, episodes, explore, seed):
    """Rows of state, action, reward, next state, and whether the episode ended."""
    draws, rows = random.Random(seed), []
    for _ in range(episodes):
        state = 0
        for _ in range(100):
            unsure = draws.random() < explore or not q[state].any()
            action = draws.randrange(4) if unsure else int(q[state].argmax())
            slipped = (action + draws.choice((1, 3))) % 4 if draws.random() < SLIP else action
            down, right = MOVES[slipped]
            row, column = state // SIZE + down, state % SIZE + right
            after = row * SIZE + column if 0 <= row < SIZE and 0 <= column < SIZE else state
            rows.append((state, action, CELLS[after] == "G", after, CELLS[after] in "OG"))
            state = after
            if CELLS[state] in "OG":
                break
    return np.array(rows, dtype=np.int16)


def replay():
    """Q-iteration over the whole buffer. Returns the values and the number of transitions."""
    q = np.zeros((len(CELLS), 4))
    shards = [np.load(path) for path in BUFFER.glob("*.npy")]
    if not shards:
        return q, 0
    distinct, counts = np.unique(np.concatenate(shards), axis=0, return_counts=True)
    state, action, reward, after, ended = distinct.T
    pair = state * 4 + action
    visits = np.maximum(np.bincount(pair, counts, q.size), 1)
    for _ in range(300):
        target = reward + DISCOUNT * (1 - ended) * q[after].max(axis=1)
        q = (np.bincount(pair, counts * target, q.size) / visits).reshape(q.shape)
    return q, int(counts.sum())


def act(q, shard):
    draft = BUFFER / f"{shard}.draft"
    with draft.open("wb") as file:
        np.save(file, play(q, EPISODES, explore=0.3, seed=shard))
    draft.replace(draft.with_suffix(".npy"))


def main():
    BUFFER.mkdir(exist_ok=True)
    actors = os.cpu_count() or 1
    q, inherited = replay()
    print(f"{actors} actors; the buffer holds {inherited} transitions from earlier runs")
    with ProcessPoolExecutor(actors) as pool:
        for number in range(1, int(os.environ["ROUNDS"]) + 1):
            first = 1 + max((int(path.stem) for path in BUFFER.glob("*.npy")), default=0)
            list(pool.map(act, [q] * actors, range(first, first + actors)))
            q, stored = replay()
            crossed = play(q, 500, explore=0, seed=0)[:, 2].sum() / 500
            print(f"round {number}: {stored} transitions, {crossed:.0%} of crossings succeed")

    Path("results").mkdir(exist_ok=True)
    np.save("results/q.npy", q)
    metrics = {"success": crossed, "transitions": stored, "inherited": inherited}
    Path("results/metrics.json").write_text(json.dumps(metrics))


if __name__ == "__main__":
    main()
