import json

import pytest

from harness import toys
from textsift import Classifier, UsageError
from textsift.cli.main import app


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    return run


@pytest.fixture
def texts(tmp_path):
    texts = [example.text for example in toys.examples("labels", 200, seed=5)]
    (tmp_path / "posts.txt").write_text("\n".join(texts), "utf-8")
    return texts


def configured(path, bundles, more=""):
    path.write_text("[models]\n" + "".join(f"{name} = '{folder}'\n" for name, folder in bundles.items()) + more)
    return path


def test_the_printed_policy_loads_and_gives_the_share_that_it_promises(run, tmp_path, bundles, texts):
    rule = "[[rules]]\nname = 'chips'\nterms = ['chip']\naction = 'allow'"
    config = configured(tmp_path / "c.toml", bundles, rule)
    out, err = run("policy", "posts.txt", "--config", config, "--review-share", "60%", "--except", "food")
    config.write_text(config.read_text() + out)
    classifier = Classifier(config=config)
    reviewed = sum(verdict["action"] == "review" for verdict in classifier.classify(texts))
    assert 116 <= reviewed <= 120 and f"{reviewed / 2:.1f}% (" in err
    assert [(t.model, t.excepted) for t in classifier.policy.thresholds] == [("spam", ()), ("labels", ("food",))]


def test_a_model_that_the_printed_policy_leaves_out_does_not_get_its_default_back(run, tmp_path, bundles, texts):
    config = configured(tmp_path / "c.toml", bundles)
    config.write_text(config.read_text() + run("policy", "posts.txt", "--config", config, "--except", "spam/spam").out)
    assert {entry.model for entry in Classifier(config=config).policy.thresholds} == {"labels"}


def test_labelled_rows_set_block_and_may_have_columns_of_their_own(run, tmp_path, bundles):
    toys.write_examples(tmp_path / "posts.jsonl", "spam", 100, seed=1)
    rows = "".join(f"{e.text},{e.labels[0]}\n" for e in toys.examples("spam", 200, seed=2))
    (tmp_path / "rows.csv").write_text("body,verdict\n" + rows, "utf-8")
    columns = "--traffic-column text --text-column body --label-column verdict".split()
    given = ["posts.jsonl", "--model", f"mine={bundles['spam']}", "--block-precision", 0.9]
    out, err = run("policy", *given, "--labelled", "rows.csv", *columns)
    assert "\nblock = " in out and "precision" in err and "1.00 (0.9" in err
    assert "If the worker also runs spam or labels or topic" in err
    assert "too few to show a precision of 0.99" in run("policy", *given[:-1], 0.99).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("policy posts.txt --review-share 1", "between 0 and 1"),
        ("policy posts.txt --review-share nan", "between 0 and 1"),
        ("policy posts.txt --block-precision 0.9", "needs labelled rows"),
        ("policy empty.txt", "has no rows"),
        ("policy posts.txt --labelled other.csv", "its labels are cat, but those of the models are ham, spam"),
        ("compare starter:spam nowhere posts.txt", "there is no nowhere; give a bundle's folder"),
    ],
)
def test_a_mistake_is_named(run, tmp_path, texts, arguments, cause):
    (tmp_path / "empty.txt").write_text("")
    (tmp_path / "other.csv").write_text("text,label\nhi,cat\n")
    with pytest.raises(UsageError, match=cause):
        run(*arguments.split())


def test_two_configurations_differ_in_just_the_actions_that_classify_shows(run, tmp_path, bundles, texts):
    a = configured(tmp_path / "a.toml", bundles)
    more = "[[policy]]\nmodel = 'labels'\nlabel = 'food'\nreview = 0.5\n"
    b = configured(tmp_path / "b.toml", bundles, more + "[[rules]]\nname = 'ovens'\nterms = ['oven']\naction = 'block'")
    found = json.loads(run("compare", a, b, "posts.txt", "--json").out)
    old, new = ([verdict["action"] for verdict in Classifier(config=c).classify(texts)] for c in (a, b))
    moves = list(zip(old, new, strict=True))
    table = found["actions"]["from_a_to_b"]
    assert all(count == moves.count((x, y)) for x, counts in table.items() for y, count in counts.items())
    assert found["actions"]["changed"] == sum(x != y for x, y in moves) > 10
    assert not found["labelled"] and not any(model["changed"] for model in found["models"].values())
    assert all(moves[p["id"] - 1] == (p["a"]["action"], p["b"]["action"]) for p in found["differences"])
    assert "rule ovens in B" in run("compare", a, b, "posts.txt", "--show", 200).out


def test_two_bundles_are_measured_as_evaluate_measures_them(run, tmp_path, bundles):
    rows = toys.write_examples(tmp_path / "rows.jsonl", "labels", 100, seed=3)
    rows.write_text(rows.read_text() + json.dumps({"id": "\x1b[2J", "text": "[bold]\x1b[2J", "labels": []}))
    found = json.loads(run("compare", bundles["topic"], bundles["labels"], rows, "--json").out)
    alone = json.loads(run("evaluate", bundles["labels"], rows, "--json").out)
    measures = found["models"]["topic"]["measures"]
    for name in ("accuracy", "instance_f1", "hamming_loss"):
        assert measures[name]["b"] == pytest.approx(alone[name]) and measures[name]["better"] == "b"
    assert set(alone["curves"]) == set(toys.THEMES)
    out = run("compare", bundles["topic"], bundles["labels"], rows, "--show", 200).out
    assert "F1 of food" in out and "[bold]\\x1b" in out and "\x1b" not in out


def test_a_bundle_does_not_differ_from_itself(run, tmp_path, bundles):
    rows = toys.write_examples(tmp_path / "rows.jsonl", "spam", 50, seed=3)
    found = json.loads(run("compare", bundles["spam"], bundles["spam"], rows, "--json").out)
    assert found["differences"] == [] and found["actions"]["changed"] == 0
    assert {(m["low"], m["high"], m["better"]) for m in found["models"]["spam"]["measures"].values()} == {(0, 0, None)}


def test_a_partly_labelled_file_is_all_traffic_and_only_its_labelled_rows_are_measured(run, tmp_path, bundles):
    examples = toys.examples("spam", 90, seed=3)
    rows = "".join(f"{e.text},{e.labels[0] if i % 3 else ''}\n" for i, e in enumerate(examples))
    (tmp_path / "rows.csv").write_text("text,label\n" + rows, "utf-8")
    spam, given = bundles["spam"], ["rows.csv", "--skip-unlabelled"]
    found = json.loads(run("compare", spam, spam, *given, "--json").out)
    assert found["rows"] == 60 and found["actions"]["measures"]["flagged_recall"]["a"] == 1
    err = run("policy", *given, "--model", f"spam={spam}").err
    assert "Of the 90 posts" in err and "of the 60 labelled rows" in err


def test_labelled_rows_may_come_on_standard_input(run, tmp_path, bundles, monkeypatch):
    with toys.write_examples(tmp_path / "rows.jsonl", "spam", 20).open() as rows:
        monkeypatch.setattr("sys.stdin", rows)
        found = json.loads(run("compare", bundles["spam"], bundles["spam"], "-", "--json").out)
    assert found["rows"] == 20 and found["labelled"]
