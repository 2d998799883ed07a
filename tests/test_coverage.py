"""Partial labels, and graphs in another vocabulary."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import graph, guessed_pair, line, random_queries, true_pair, write

from rtaformer.core.coverage import CoverageFile
from rtaformer.core.translation import Translation, extended
from rtaformer.core.vocabulary import ACTION_GENOME, Family, Vocabulary
from rtaformer.training.losses import class_loss, predicate_loss
from rtaformer.training.matcher import Match
from rtaformer.training.targets import Targets

COVERAGE = {"objects": ["Cup/Glass/Bottle", "bed"], "predicates": ["holding", "looking at", "in_front_of", "eating"]}


@pytest.mark.parametrize(("other", "recall"), [("door", 100), ("bed", 0)])
def test_only_names_that_are_labelled_exhaustively_can_be_errors(cli, other, recall):
    write(Path("test.jsonl"), [line(true_pair())])
    write(Path("coverage.json"), [COVERAGE])
    right = guessed_pair(score=0.1, contacting={"holding": 0.6, "touching": 0.9})
    write(Path("guesses.jsonl"), [line(right, *(guessed_pair(other, [n, 0, 9, 9]) for n in range(4)))])
    assert cli("evaluate", "test.jsonl", "--predictions", "guesses.jsonl", "--json", "scores.json").status == 0
    assert json.loads(Path("scores.json").read_text())["all"]["with"]["R@10"] == recall


def test_a_label_counts_even_if_its_names_are_not_exhaustive(cli):
    write(Path("test.jsonl"), [line(true_pair("door", contacting=["wiping"]))])
    write(Path("coverage.json"), [COVERAGE])
    assert cli("evaluate", "test.jsonl", "--predictions", "test.jsonl", "--json", "scores.json").status == 0
    assert json.loads(Path("scores.json").read_text())["all"]["with"]["R@10"] == 100
    write(Path("coverage.json"), [{"objects": ["dor"]}])
    assert "coverage.json: unknown object 'dor'; did you mean 'door'" in cli("data", "check", ".").err


def test_no_other_name_is_a_negative_in_training():
    label = graph(true_pair(contacting=["holding", "wiping"]))
    targets = Targets.of([replace(label, coverage=CoverageFile(**COVERAGE).read(ACTION_GENOME))])
    queries = random_queries(1, 2).map(torch.Tensor.requires_grad_)
    found = Match(torch.zeros(1, 1, dtype=torch.long), torch.ones(1, 1, dtype=torch.bool))
    class_loss(queries.object_logits, targets, found, targets, 1).backward()
    predicate_loss(queries.predicate_logits[:, :1], targets, found.matched, targets, ACTION_GENOME, 0).backward()
    lowered = np.array([*ACTION_GENOME.objects, "none"])[queries.object_logits.grad[0, 1] > 0]
    assert lowered.tolist() == ["bed", "cup/glass/bottle"]
    moved = dict(
        zip(ACTION_GENOME.predicates[9:], (-queries.predicate_logits.grad[0, 0, 9:]).sign().tolist(), strict=True)
    )
    assert {name: way for name, way in moved.items() if way} == {"eating": -1, "holding": 1, "wiping": 1}


def test_a_vocabulary_grows_by_its_new_names_and_graphs_go_there_and_back():
    families = Family(name="verbs", predicates=("cut", "Holding")), Family(name="mood", predicates=("calm", "busy"))
    own = Vocabulary(objects=("knife", "Sofa/Couch"), families=families)
    both = extended(ACTION_GENOME, own)
    assert (both.objects[35:], both.predicates[26:], len(both.families)) == (("knife",), ("cut", "calm", "busy"), 3)
    seen = graph(guessed_pair("sofa/couch"), guessed_pair("door"))
    there = Translation(ACTION_GENOME, own)(seen)
    assert there.object_names == ["Sofa/Couch"] and there.predicates.tolist() == [[0, 0.6, 0, 0]]
    assert there.labelled.tolist() == [[True, False]]
    np.testing.assert_array_equal(
        Translation(both, ACTION_GENOME)(Translation(ACTION_GENOME, both)(seen)).predicates, seen.predicates
    )
