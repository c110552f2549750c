import string
import sys
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from textsift.cli.options import Bootstrap, Config, EncoderFolder
from textsift.errors import UsageError
from textsift.terminal import printable

if TYPE_CHECKING:
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.admin.review.case import Case
    from textsift.admin.review.words import Explainer
    from textsift.config.settings import Settings
    from textsift.decision.review import Answer, Reviewed

_LABEL_KEYS = string.digits[1:] + "0" + string.ascii_uppercase
_HELP = "y right as it is · n harmless · a label's key: give it, or take it away · e type labels · s skip · q quit"
_QUIT = ("q", "", "\x04")


def review(
    topic: Annotated[str | None, Argument(help="Of verdicts with copy_text.  [default: the configured one]")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="One to review. Repeatable.  [default: spam and label models]")
    ] = None,
    uncertain_first: Annotated[bool, Option("--uncertain-first", help="Take the least certain posts first.")] = False,
    name: Annotated[str, Option(help="The moderator. Each has a place of their own in the topic.")] = "default",
    again: Annotated[bool, Option("--again", help="Start from the topic's beginning.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    encoder: EncoderFolder = None,
) -> None:
    """Go through verdicts one key at a time, and send each answer as feedback."""
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.admin.review.queue import ReviewQueue
    from textsift.admin.review.words import Explainer
    from textsift.config.loading import load_settings
    from textsift.kafka import Cluster

    settings = load_settings(config, {"kafka.bootstrap": bootstrap, "worker.encoder": encoder})
    topic = topic or _configured_topic(settings)
    cluster = Cluster(settings.kafka)
    admin, explainer = FeedbackAdmin(cluster), Explainer(settings)
    models = _reviewed(admin, model)
    queue = ReviewQueue(cluster, topic, name, models)
    if again:
        queue.start_again()
    shown = answered = 0
    for case in queue.cases(uncertain_first):
        shown += 1
        print("\n".join(map(printable, ["", *_lines(case, explainer), f"{queue.waiting - 1} more · {_HELP}"])))
        if (answer := _ask(case)) is None:
            break
        if messages := case.feedback(answer, f"r{uuid.uuid4().hex[:8]}"):
            named = {} if name == "default" else {"moderator": name}
            admin.send({message["id"]: message | named for message in messages})
            answered += 1
        for message, labels in zip(messages, answer.values(), strict=True):
            print(printable(f"sent {message['id']}: {', '.join(labels) or 'no label'}"))
        queue.done(case)
    else:
        print(f"\n{topic} has no more verdicts to review")
    if queue.passed_over:
        passed = f"passed over {queue.passed_over} records with no text, or no result of {' or '.join(models)}"
        if not shown:
            raise UsageError(f"{passed}; set copy_text = true on the route or the output that writes {topic}")
        print(passed)
    print(f"sent feedback on {answered} posts; `textsift feedback undo ID` takes one back")


def _configured_topic(settings: "Settings") -> str:
    topics = list(dict.fromkeys(o.output for route in settings.routes for o in route.outputs if o.copy_text))
    if len(topics) > 1:
        raise UsageError(f"name the topic to review: {' or '.join(topics)}")
    return topics[0] if topics else settings.outputs[0]


def _reviewed(admin: "FeedbackAdmin", names: list[str] | None) -> dict[str, "Reviewed"]:
    from textsift.decision.review import Reviewed

    learning = admin.state().learning
    if not learning:
        raise UsageError("no worker has been the learner yet, so no feedback would be learned")
    if strangers := [name for name in names or () if name not in learning]:
        raise UsageError(f"--model {strangers[0]}: the models that learn are {', '.join(learning)}")
    names = names or [name for name, status in learning.items() if status.kind.finds_harm] or list(learning)
    chosen = [learning[name] for name in names]
    return {s.model: Reviewed(s.progress.labels, s.kind.multi_label, s.kind.adds_labels) for s in chosen}


def _label_keys(case: "Case") -> dict[str, tuple[str, str]]:
    """Each key's model and label."""
    pairs = [(name, label) for name, model in case.models.items() for label in model.labels]
    return dict(zip(_LABEL_KEYS, pairs, strict=False))


def _lines(case: "Case", explainer: "Explainer") -> Iterator[str]:
    """Every line of the post stands behind a bar, so that none can pass for the program's own."""
    verdict, keys = case.verdict, {pair: key for key, pair in _label_keys(case).items()}
    rules = [f"rule {cause['rule']}" for cause in verdict.because if "rule" in cause]
    yield " · ".join([f"post {verdict.id}", verdict.action, *rules])
    yield from (f"│ {line}" for line in verdict.text.split("\n"))
    yield from (f"│ → {link}" for link in dict.fromkeys(verdict.links or ()))
    for name, model in case.models.items():
        result, given = verdict.results[name], case.given(name)
        reasons, correction = explainer.reasons(name, result, verdict.text), result.get("correction")
        yield name + (f", corrected by {correction['id']}" if correction else "")
        for label in dict.fromkeys([*model.labels, *given]):
            if label in given or (name, label) in keys:
                score = f"{result['scores'][label]:.2f}" if label in result["scores"] else "    "
                words = ", ".join(reason["text"] for reason in (reasons or {}).get(label, [])) * (label in given)
                mark = "✓" if label in given else " "
                yield f"  {keys.get((name, label), ' ')} {mark} {score} {label}" + f"  ← {words}" * bool(words)
        if reasons is None:
            yield "  (to see the words behind these, set explain = true on the route, or give the workers' --config)"


def _ask(case: "Case") -> "Answer | None":
    """An empty answer skips the post, and None ends the review."""
    keys = _label_keys(case)
    while (key := _key()) not in _QUIT:
        if key == "s":
            return {}
        if key == "y":
            return case.confirmed()
        if key in keys:
            return case.flipped(*keys[key])
        if answer := case.harmless() if key == "n" else _typed(case) if key == "e" else None:
            return answer
        if key.strip():
            print(_HELP)
    return None


def _key() -> str:
    """From a terminal, with no Enter. Empty at the end of the input."""
    sys.stdout.flush()
    if not sys.stdin.isatty():
        return sys.stdin.read(1)
    try:
        key = typer.getchar()
    except (EOFError, KeyboardInterrupt):
        return ""
    return key if len(key) == 1 else "?"  # an arrow key, or a paste


def _typed(case: "Case") -> "Answer":
    """Asks for each model's labels. This is how a new label is taught."""
    from textsift.messages.feedback import MAX_LABEL_CHARACTERS

    answer = {}
    for name, model in case.models.items():
        form = "labels, with commas between, or - for none" if model.many else "label"
        print(printable(f"{name}'s {form} (nothing leaves it as it is): "), end="", flush=True)
        line = " ".join(sys.stdin.readline().split())
        labels = [label.strip() for label in line.split(",") if label.strip()] if model.many else [line]
        if not line.isprintable() or any(len(label) > MAX_LABEL_CHARACTERS for label in labels):
            print(f"a label must be 1 to {MAX_LABEL_CHARACTERS} printable characters")
            return {}
        if line and not model.open and line.casefold() not in map(str.casefold, model.labels):
            print(printable(f"{name} has only the labels {', '.join(model.labels)}"))
            return {}
        if line:
            answer[name] = [] if model.many and line == "-" else labels
    return answer
