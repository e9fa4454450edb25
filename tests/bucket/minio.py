"""A real S3 server on loopback, for the tests to start, stop and freeze."""

import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import boto3
import psutil

KEY_ID, SECRET_KEY, BUCKET = "test-key-id", "test-s3cret-key", "models"


class MinIO:
    def __init__(self, program, folder):
        self._program, self._folder = program, folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._address = f"127.0.0.1:{free.getsockname()[1]}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def start(self):
        settings = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET_KEY, "HOME": str(self._folder)}
        settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        command = [self._program, "server", "--quiet", "--address", self._address, self._folder / "data"]
        self._process = psutil.Popen(
            command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self._process.poll() is None:
            with suppress(OSError):
                return direct.open(f"http://{self._address}/minio/health/cluster").close()
            time.sleep(0.05)
        raise RuntimeError("MinIO did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing comes back on them."""
        self._process.suspend()
        try:
            yield
        finally:
            self._process.resume()


class Prefix:
    """What an administrator sees of one HOME in the bucket."""

    def __init__(self, client, name):
        self.url, self._client, self._prefix = f"s3://{BUCKET}/{name}", client, f"{name}/"

    def keys(self, start=""):
        found = self._client.list_objects_v2(Bucket=BUCKET, Prefix=self._prefix + start)
        assert not found["IsTruncated"]
        return {each["Key"].removeprefix(self._prefix) for each in found.get("Contents", ())}

    def read(self, key):
        return self._client.get_object(Bucket=BUCKET, Key=self._prefix + key)["Body"].read()

    def damage(self, key):
        """Changes the content, and leaves what was recorded of it."""
        where = {"Bucket": BUCKET, "Key": self._prefix + key}
        self._client.put_object(
            **where, Body=b"damaged", Metadata=self._client.head_object(**where)["Metadata"]
        )

    def write(self, key):
        self._client.put_object(Bucket=BUCKET, Key=self._prefix + key, Body=b"Someone else's")

    def delete(self, keys):
        objects = [{"Key": self._prefix + key} for key in keys]
        self._client.delete_objects(Bucket=BUCKET, Delete={"Objects": objects})


def new_bucket():
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket=BUCKET)
    return client
