"""The B-Feature paper's experiment."""

from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier

from benchmarks.accuracy.bench import PAGE, Bench, classes_of, tf_idf
from benchmarks.tables import publish
from textsift.train.training import TrainingConfig

ROWS = {"sms-zh": (2000, 1000), "email-zh": (400, 250), "thucnews-long-zh": (250, 120)}  # to train and to test on


def paper_spam(bench: Bench) -> None:
    rows = []
    for corpus, (to_train, to_test) in ROWS.items():
        training, test = bench.examples(corpus, "train", to_train), bench.examples(corpus, "test", to_test)
        run = bench.run(TrainingConfig("spam", paper=True), training, test)
        known, unseen = tf_idf(corpus, training, test)
        network = MLPClassifier((32,), activation="logistic", learning_rate_init=0.01, batch_size=64, random_state=0)
        theirs = [
            float(m.fit(known, classes_of(training)).score(unseen, classes_of(test)))
            for m in (MultinomialNB(alpha=0.1), network)
        ]
        rows.append((corpus, run.scores["accuracy"], *theirs))
    publish(PAGE, "paper-spam", ["accuracy", "B-Feature", "naive Bayes", "TF-IDF BP network"], rows)
