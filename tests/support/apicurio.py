"""Apicurio Registry on loopback: a real registry that has Confluent's REST API. Maven fetches it once."""

import subprocess

import httpx

from harness.brokers import free_port, until

VERSION = "2.6.13.Final"
ARTIFACT = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"


class Apicurio:
    """It keeps its schemas in `folder`, and so across `stop` and `start`. They have ids, but no GUIDs."""

    def __init__(self, folder):
        self._folder, self._port, self._process = folder, free_port(), None
        self.url = f"http://127.0.0.1:{self._port}/apis/ccompat/v7"
        fetch = ["mvn", "-q", "-B", COPY, f"-Dartifact={ARTIFACT}", "-DoutputDirectory=."]
        for command in (fetch, ["tar", "-xf", f"apicurio-registry-app-{VERSION}-all.tar.gz"]):
            subprocess.run(command, cwd=folder, check=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        options = [
            "-XX:TieredStopAtLevel=1",  # this and the next shorten its start
            "-XX:+UseSerialGC",
            "-Dquarkus.http.host=127.0.0.1",
            f"-Dquarkus.http.port={self._port}",
            "-Dquarkus.datasource.jdbc.url=jdbc:h2:file:./schemas;WRITE_DELAY=0",
        ]
        command = ["java", *options, "-jar", f"apicurio-registry-app-{VERSION}-runner.jar"]
        self._process = subprocess.Popen(command, cwd=self._folder)
        try:
            until(self._answers, 120, "Apicurio Registry")
        except AssertionError:
            self.stop()
            raise
        return self

    def _answers(self):
        assert self._process.poll() is None, "Apicurio Registry ended as it started"
        try:
            return httpx.get(f"{self.url}/subjects").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        self._process.kill()
        self._process.wait()
