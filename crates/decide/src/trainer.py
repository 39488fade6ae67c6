"""Fits a softmax regression to each question's examples. It needs nothing but Python.

Usage: python3 trainer.py TRAIN.jsonl CANDIDATE.json

Each line of the first has a `question`, a `text`, its `answer` and its `vector`. The second gets a list
of rows for each question, each with a `label`, `weights` and a `bias`.
"""

# It must run on the Python 3.9 of macOS, whose zip takes no `strict`.
# ruff: noqa: B905

import json
import math
import operator
import random
import sys
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

EPOCHS = 20
RATE = 2.0
# Pulls the weights towards zero, so that a few examples make no sure model.
PENALTY = 0.1

Example = tuple[list[float], str]


@dataclass
class Row:
    label: str
    weights: list[float]
    bias: float = 0.0

    def score(self, vector: list[float]) -> float:
        return self.bias + float(sum(map(operator.mul, self.weights, vector)))


def fit(examples: list[Example]) -> list[Row]:
    labels = sorted({answer for _, answer in examples})
    rows = [Row(label, [0.0] * len(examples[0][0])) for label in labels]
    # With one seed, the same examples give the same model, which is then a tie.
    shuffler = random.Random(0)
    for epoch in range(EPOCHS):
        rate = RATE * (1 - epoch / EPOCHS)
        keep = 1 - rate * PENALTY / len(examples)
        shuffler.shuffle(examples)
        for vector, answer in examples:
            scores = [row.score(vector) for row in rows]
            odds = [math.exp(score - max(scores)) for score in scores]
            for row, own in zip(rows, odds):
                step = rate * ((row.label == answer) - own / sum(odds))
                row.weights = [keep * w + step * x for w, x in zip(row.weights, vector)]
                row.bias += step / 10
    return rows


def main(train: str, candidate: str) -> None:
    examples: dict[str, list[Example]] = defaultdict(list)
    with open(train, encoding="utf-8") as lines:
        for it in map(json.loads, lines):
            examples[it["question"]].append((it["vector"], it["answer"]))
    heads = {question: [asdict(row) for row in fit(own)] for question, own in examples.items()}
    Path(candidate).write_text(json.dumps(heads))


if __name__ == "__main__":
    main(*sys.argv[1:])
