"""Apicurio Registry on loopback: a real registry that has Confluent's REST API. Maven fetches it once."""

import os
import subprocess

import httpx

from harness.brokers import free_port, until
from harness.cluster import Relay

VERSION = "2.6.13.Final"
ARTIFACT = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"


class Apicurio:
    """Its schemas have ids, but no GUIDs. It is slow to start, so `stop` and `start` close and open the way to it."""

    def __init__(self, folder):
        self._folder, self._port, self._public = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self._public}/apis/ccompat/v7"
        fetch = ["mvn", "-q", "-B", COPY, f"-Dartifact={ARTIFACT}", "-DoutputDirectory=."]
        quick = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 " + os.environ.get("MAVEN_OPTS", "")}
        for command in (fetch, ["tar", "-xf", f"apicurio-registry-app-{VERSION}-all.tar.gz"]):
            subprocess.run(command, cwd=folder, check=True, env=os.environ | quick)

    def __enter__(self):
        options = [
            "-XX:TieredStopAtLevel=1",  # this and the next three shorten its start
            "-XX:+UnlockDiagnosticVMOptions",
            "-XX:-BytecodeVerificationRemote",
            "-XX:+UseSerialGC",
            "-Dquarkus.http.host=127.0.0.1",
            f"-Dquarkus.http.port={self._port}",
        ]
        command = ["java", *options, "-jar", f"apicurio-registry-app-{VERSION}-runner.jar"]
        self._process, self._relay = subprocess.Popen(command, cwd=self._folder), None
        try:
            self.start()
            with httpx.Client(timeout=60) as client:
                until(lambda: self._answers(client), 240, "Apicurio Registry")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self.stop()

    def _answers(self, client):
        assert self._process.poll() is None, "Apicurio Registry ended as it started"
        try:
            return client.get(f"{self.url}/subjects").is_success
        except httpx.TransportError:
            return False

    def start(self):
        self._relay = Relay(self._port, self._public)

    def stop(self):
        if self._relay:
            self._relay.close()
        self._relay = None
