"""Rules and shadows, as a running worker takes them up."""

import signal

from harness.brokers import until


def test_a_reload_takes_up_a_list_and_a_shadows_output_and_refuses_a_broken_list(site, tmp_path, apache_kafka):
    terms, trials = tmp_path / "terms.txt", f"{site.group}.trials"
    terms.write_text("heron\n")
    site.broker.create(site.posts, 1)
    rules = [{"name": "birds", "terms_file": "terms.txt", "action": "block"}]
    worker = site.process(models={"spam": site.models["spam"]}, rules=rules).ready()
    sent = []

    def verdict(text):
        site.broker.send(site.posts, [{"id": len(sent), "text": text}])
        sent.append(text)
        return max(site.broker.verdicts(site.verdicts, len(sent)), key=lambda verdict: verdict["id"])

    def reload(content, outcome):
        before = worker.metric("textsift_reloads_total", outcome=outcome)
        terms.write_bytes(content)
        worker.process.send_signal(signal.SIGHUP)
        until(lambda: worker.metric("textsift_reloads_total", outcome=outcome) > before)

    first = verdict("goal heron")
    assert (first["action"], first["because"]) == ("block", [{"rule": "birds", "match": "heron"}])
    reload("发票".encode("gbk"), "refused")
    reload(b"", "refused")
    assert "terms.txt is not UTF-8" in worker.last_words() and "birds is empty" in worker.last_words()
    assert verdict("goal heron")["policy"] == first["policy"]

    worker.configure(
        worker.values | {"shadow": {"spam": {"bundle": site.models["topic"], "share": 1, "output": trials}}}
    )
    reload(b"stork\n", "done")
    last = verdict("goal stork")
    assert last["action"] == "block" and last["policy"] != first["policy"]
    until(lambda: worker.metric("textsift_rule_matches_total", rule="birds") == 3)
    verdict("claim free cash prize")
    trial = max(site.broker.verdicts(trials, 2), key=lambda trial: trial["id"])
    assert (trial["id"], trial["model"], trial["source"]["offset"], "text" in trial) == (3, "spam", 3, False)
    assert (trial["served"]["action"], trial["served"]["result"]["labels"]) == ("block", ["spam"])
    assert trial["shadow"]["action"] == "allow" and trial["shadow"]["result"]["labels"] != ["spam"]
