import pytest

from textsift.config.loading import load_settings, reload_settings
from textsift.decision.thresholds import thresholds_for
from textsift.errors import UsageError
from textsift.kafka import Cluster
from textsift.models.manifest import manifests_of


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        (tmp_path / "c.toml").write_text(content, encoding="utf-8")
        return load_settings(tmp_path / "c.toml", {"kafka.bootstrap": "127.0.0.1:1"} | flags)

    return load


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    monkeypatch.setenv("TEXTSIFT_KAFKA__GROUP", "variable")
    monkeypatch.setenv("TEXTSIFT_HTTP__PORT", "2")
    settings = load("\ufeff[kafka]\ngroup = 'file'\nstate = 'file'\n[http]\nport = 1", **{"http.port": 3})
    assert (settings.kafka.state, settings.kafka.group, settings.http.port) == ("file", "variable", 3)


def test_a_model_flag_adds_to_the_models_and_a_file_replaces_the_starters(load, tmp_path):
    assert load("", **{"models.spam": "a", "models.more": "b"}).models == {
        "spam": "a",
        "labels": "starter:labels",
        "topic": "starter:topic",
        "more": "b",
    }
    assert load("[models]\nmine = 'bundles/a'").models == {"mine": str(tmp_path / "bundles/a")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[htp]\nport = 1", "htp: unknown key"),
        ("kafka.delivery = 'once'", "kafka.delivery: Input should be 'at_least_once' or 'exactly_once'"),
        ("[[routes]]\nmodels = ['nope']", r"routes\[0\].models: 'nope' is not in \[models\]"),
        ("[[routes]]\noutput = 'posts'", "would read itself"),
        ("[[routes]]\n[[routes]]", "has a route already"),
        ("[[policy]]\nmodel = 'spam'\nreview = 0.9\nblock = 0.5", r"policy\[0\]: review \(0.9\) is above block"),
        ("[[policy]]\nmodel = 'spam'\nlabel = 'spam'\noff = true", r"policy\[0\]: `off` is for a whole model"),
        ("[[policy]]\nmodel = 'spam'\nblock = 95", r"policy\[0\].block: Input should be less than or equal to 1"),
        ("kafka.options.enable_auto_commit = true", "enable_auto_commit cannot be set here: delivery depends on it"),
        ("kafka.options.sesion_timeout_ms = 1", "sesion_timeout_ms: kafka-python has no such option"),
        ("kafka.options.session_timeout_ms = 'long'", "must be a whole number"),
        ("kafka.options.ssl_cafile = 'nowhere.pem'", "there is no file nowhere.pem"),
        (
            "[kafka.options]\nsecurity_protocol = 'SASL_SSL'\nsasl_mechanism = 'SCRAM-SHA-512'",
            "needs sasl_plain_username",
        ),
    ],
)
def test_a_wrong_setting_is_named(load, content, message):
    with pytest.raises(UsageError, match=message):
        Cluster(load(content).kafka)


def test_a_misspelt_variable_is_refused(load, monkeypatch):
    monkeypatch.setenv("TEXTSIFT_KAFAK__GROUP", "x")
    with pytest.raises(UsageError, match="TEXTSIFT_KAFAK__GROUP"):
        load("")


def test_options_reach_the_clients_that_know_them_with_their_types(load, monkeypatch):
    monkeypatch.setenv("TEXTSIFT_KAFKA__OPTIONS__SESSION_TIMEOUT_MS", "7000")
    monkeypatch.setenv("TEXTSIFT_KAFKA__OPTIONS__SASL_PLAIN_PASSWORD", "007")
    settings = load("kafka.options.compression_type = 'zstd'")
    cluster = Cluster(settings.kafka)
    assert cluster.option("consumer", "session_timeout_ms") == 7000
    assert cluster.option("producer", "compression_type") == "zstd"
    assert cluster.option("admin", "sasl_plain_password") == "007"
    assert "007" not in repr(settings)


def test_settings_that_would_do_nothing_are_named(load, monkeypatch, caplog):
    monkeypatch.setenv("TEXTSIFT_KAFKA_DELIVERY", "exactly_once")
    Cluster(load("[kafka.options]\nsasl_plain_password = 'secret'").kafka)
    assert "the setting is TEXTSIFT_KAFKA__DELIVERY" in caplog.text
    assert "sasl_plain_password has no effect, as security_protocol is PLAINTEXT" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("name", "kind", "policy", "warning"),
    [
        ("abuse", "labels", ["abuse/*: review from 0.5"], None),
        ("junk", "spam", ["junk/spam: review from 0.5 and block from 0.95"], None),
        ("labels", "topic", [], "is a topic model"),
        ("mine", "topic", [], None),
    ],
)
def test_the_default_policy_goes_by_a_bundles_kind(bundles, caplog, name, kind, policy, warning):
    assert list(map(str, thresholds_for(None, manifests_of({name: bundles[kind]})))) == policy
    assert warning in caplog.text if warning else not caplog.text


def test_a_model_that_is_off_can_have_no_other_entry(bundles):
    with pytest.raises(UsageError, match="spam is `off`, but has other entries"):
        thresholds_for([{"model": "spam", "off": True}, {"model": "spam", "review": 0.5}], manifests_of(bundles))


def test_a_reload_refuses_an_empty_file(tmp_path):
    (tmp_path / "c.toml").write_text("# half written\n")
    with pytest.raises(UsageError, match="is empty"):
        reload_settings(tmp_path / "c.toml", {})
