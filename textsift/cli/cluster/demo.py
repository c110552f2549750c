import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typer import Option

from textsift.admin.demo_posts import HONEST_POST, PET_FEEDBACK, PET_POSTS, POSTS, RAID, SCAM, SCAM_VARIANTS
from textsift.cli.options import Device, EncoderFolder
from textsift.terminal import print_table


def demo(
    once: Annotated[bool, Option("--once", help="Exit when the sample posts are shown.")] = False,
    device: Device = None,
    encoder: EncoderFolder = None,
) -> None:
    """Try it: an embedded broker, the real worker, sample posts, the review console, and whatever you type."""
    from textsift.admin.demo import sandbox
    from textsift.console.trial import trial_console

    print("Starting the worker. The first run downloads the encoder, about 480 MB.", file=sys.stderr)
    with sandbox(device, encoder) as box:
        show(POSTS, box.classify(POSTS))
        print("A raid by nine accounts. Its last posts would pass alone, but they are in a wave that is mostly abuse:")
        show_raid(box.classify(RAID, by_a_crowd=True))
        print("A new scam slips through, and so do its variants:")
        show([SCAM, *SCAM_VARIANTS], box.classify([SCAM, *SCAM_VARIANTS]))
        print("One correction marks the first as spam. The variants and an honest post, moments later:")
        box.teach("spam", [SCAM], "spam")
        show([*SCAM_VARIANTS, HONEST_POST], box.classify([*SCAM_VARIANTS, HONEST_POST]))
        print("The topic model has never heard of pets:")
        show(PET_POSTS[:1], box.classify(PET_POSTS[:1]))
        print(f"A moderator sends {len(PET_FEEDBACK)} corrections with the label `pets`. New posts, moments later:")
        box.teach("topic", PET_FEEDBACK, "pets")
        show(PET_POSTS[1:], box.classify(PET_POSTS[1:]))
        if once:
            return
        with trial_console(box.settings) as (address, name, password):
            print(f"The posts that went to review are waiting in the console, at {address}")
            print(f"Sign in as {name}, with the password {password}\n")
            print("Type a post in English or Chinese. Ctrl-D ends the demo.")
            try:
                while True:
                    if text := input("> ").strip():
                        show([text], box.classify([text]))
            except (EOFError, KeyboardInterrupt):
                print()


def show(posts: Sequence[str], verdicts: Sequence[Mapping[str, Any]]) -> None:
    def cell(result: Mapping[str, Any]) -> str:
        return ", ".join(f"{label} {result['scores'][label]:.2f}" for label in result["labels"]) or "-"

    rows = [(post, v["action"], *map(cell, v["results"].values())) for post, v in zip(posts, verdicts, strict=True)]
    print_table(["post", "action", *verdicts[0]["results"]], rows)


def show_raid(verdicts: Sequence[Mapping[str, Any]]) -> None:
    def row(post: str, verdict: Mapping[str, Any]) -> tuple[str, ...]:
        cause, wave = (verdict["because"] or [{}])[0], verdict["context"].get("wave")
        because = f"its {cause['context']}" if "context" in cause else cause.get("label", "-")
        return post, verdict["action"], because, f"{wave['flagged']} of {wave['posts']} flagged" if wave else "-"

    print_table(["post", "action", "because", "wave"], list(map(row, RAID, verdicts)))
