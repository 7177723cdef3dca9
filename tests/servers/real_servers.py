"""Starts PostgreSQL, MariaDB, MySQL, MinIO and Azurite on loopback, each in a temporary folder."""

import base64
import contextlib
import functools
import hashlib
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import obstore.store
from pyarrow import fs

# It needs escaping in a URL, which a variable spares.
PASSWORD = "p@ss/w#rd?1"
S3_KEY, S3_SECRET = "test-access-key", "test-secret-key"
AZURE_KEY = base64.b64encode(b"test-account-key-of-azurite").decode()
SECRETS = [PASSWORD, S3_KEY, S3_SECRET, AZURE_KEY]

# PostgreSQL refuses to run as root.
UNPRIVILEGED = "nobody" if os.geteuid() == 0 else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def home():
    with tempfile.TemporaryDirectory() as name:
        if UNPRIVILEGED:
            shutil.chown(name, UNPRIVILEGED)
        yield Path(name)


@contextlib.contextmanager
def serving(command, folder, is_ready, **options):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **options)
    try:
        deadline = time.monotonic() + 90
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        process.wait(timeout=60)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def certificates():
    """`server.pem` names 127.0.0.1 and is signed by `ca.pem`. `other.pem` signs nothing."""
    with home() as folder:
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=critical,CA:FALSE"]
        signed += ["-addext", "subjectAltName=IP:127.0.0.1"]
        for name, more in [("ca", []), ("other", []), ("server", signed)]:
            files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
            run(*new, *files, *more, cwd=folder, user=UNPRIVILEGED)
        yield folder


@dataclass(frozen=True)
class Database:
    """`sql` runs as the administrator, and `url` is that of a user who may only read."""

    scheme: str
    port: int
    client: tuple
    name: str

    def sql(self, text):
        return run(*self.client, self.name, input=text).strip()

    @contextlib.contextmanager
    def transaction(self, text):
        """Runs the statements in a transaction, which commits at the end of the block."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        flags = () if self.scheme == "postgres" else ("--unbuffered",)
        with subprocess.Popen([*self.client, *flags, self.name], **pipes) as session:
            print(f"BEGIN; {text}; SELECT 'begun';", file=session.stdin, flush=True)
            assert "begun\n" in iter(session.stdout.readline, "")
            yield
            session.communicate("COMMIT;")
            assert session.returncode == 0

    def url(self, port=None, parameters=""):
        return f"{self.scheme}://reader:${{PW}}@127.0.0.1:{port or self.port}/{self.name}{parameters}"

    def create(self, name):
        self.sql(f"CREATE DATABASE {name}")
        made = replace(self, name=name)
        if self.scheme == "postgres":
            made.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;")
            made.sql("ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO reader;")
        else:
            made.sql(f"GRANT SELECT ON {name}.* TO reader")
        return made


@contextlib.contextmanager
def postgres(tls):
    with home() as folder:
        port, own = free_port(), {"user": UNPRIVILEGED, "cwd": folder}
        methods = ["--auth-local=trust", "--auth-host=scram-sha-256"]
        run("initdb", "-D", "data", "-U", "admin", "-E", "UTF8", "--locale=C", "--no-sync", *methods, **own)
        settings = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": folder}
        with (folder / "data/postgresql.conf").open("a") as file:
            # Here, and not on the command line, a test can turn it off.
            print("ssl = on", file=file)
        settings |= {"ssl_cert_file": tls / "server.pem", "ssl_key_file": tls / "server.key"}
        settings |= {"fsync": "off", "timezone": "Asia/Tokyo", "datestyle": "German"}
        command = ["postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        address = ("-h", str(folder), "-p", str(port), "-U", "admin")
        with serving(command, folder, lambda: succeeds("pg_isready", *address), user=UNPRIVILEGED):
            client = ("psql", "-qAtX", "-v", "ON_ERROR_STOP=1", *address)
            server = Database("postgres", port, client, "postgres")
            server.sql(f"CREATE USER reader PASSWORD '{PASSWORD}'")
            yield server


@contextlib.contextmanager
def standby(primary):
    """A hot standby that ends a query at once if it stands in the way of recovery."""
    with home() as folder:
        port, own, address = free_port(), {"user": UNPRIVILEGED, "cwd": folder}, primary.client[-6:]
        run("pg_basebackup", "-D", "data", "-R", "--checkpoint=fast", "--no-sync", *address, **own)
        settings = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": folder}
        settings |= {"ssl": "off", "fsync": "off", "max_standby_streaming_delay": 0}
        command = ["postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        address = ("-h", str(folder), "-p", str(port), "-U", "admin")
        with serving(command, folder, lambda: succeeds("pg_isready", *address), user=UNPRIVILEGED):
            yield replace(primary, port=port, client=(*primary.client[:-6], *address))


@contextlib.contextmanager
def pgbouncer(server):
    """Gives its port. All transactions share one connection to the server."""
    with home() as folder:
        port = free_port()
        settings = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {"auth_type": "scram-sha-256", "auth_file": "users"}
        settings |= {"pool_mode": "transaction", "default_pool_size": 1}
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        (folder / "ini").write_text(
            "\n".join(lines + [f"{name} = {value}" for name, value in settings.items()])
        )
        (folder / "users").write_text(f'"reader" "{PASSWORD}"\n')
        with serving(["pgbouncer", "ini"], folder, lambda: listens(port), user=UNPRIVILEGED):
            yield port


@contextlib.contextmanager
def mariadb(tls):
    with home() as folder:
        port, own = free_port(), ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        accounts = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        run("mariadb-install-db", *own, *accounts, user=UNPRIVILEGED, cwd=folder)
        place = f"--socket={folder}/socket"
        command = [
            "mariadbd",
            *own,
            place,
            f"--port={port}",
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
        ]
        command += [f"--ssl-cert={tls}/server.pem", f"--ssl-key={tls}/server.key", "--sql-mode="]
        command += ["--default-time-zone=+09:00", "--character-set-server=utf8mb4"]
        client = ("mariadb", "--no-defaults", place, "-uroot", "-NB", "--default-character-set=utf8mb4")
        with serving(command, folder, lambda: succeeds(*client, "-e", "DO 1"), user=UNPRIVILEGED):
            server = Database("mysql", port, client, "mysql")
            server.sql(f"CREATE USER reader IDENTIFIED BY '{PASSWORD}'")
            yield server


@contextlib.contextmanager
def mysql(tls):
    with home() as folder:
        port, user = free_port(), pwd.getpwuid(os.geteuid()).pw_name
        own = [os.environ["ORACLE_MYSQLD"], "--no-defaults", f"--user={user}", f"--datadir={folder}/data"]
        own += ["--innodb-redo-log-capacity=8M", "--innodb-flush-log-at-trx-commit=0", "--skip-log-bin"]
        run(*own, "--initialize-insecure", cwd=folder)
        place = f"--socket={folder}/socket"
        command = [*own, place, f"--port={port}", "--bind-address=127.0.0.1", "--mysqlx=OFF"]
        command += [f"--ssl-cert={tls}/server.pem", f"--ssl-key={tls}/server.key", "--sql-mode="]
        command += ["--default-time-zone=+09:00", "--skip-name-resolve"]
        client = ("mariadb", "--no-defaults", place, "-uroot", "-NB", "--default-character-set=utf8mb4")
        with serving(command, folder, lambda: succeeds(*client, "-e", "DO 1")):
            server = Database("mysql", port, client, "mysql")
            server.sql(f"CREATE USER reader IDENTIFIED BY '{PASSWORD}'")
            yield server


def succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@dataclass(frozen=True)
class Bucket:
    scheme: str
    port: int
    files: fs.FileSystem
    name: str = ""

    @property
    def url(self):
        return f"{self.scheme}://{self.name}"

    def create(self, name):
        self.files.create_dir(name)
        return replace(self, name=name)

    def env(self, port=None):
        address = f"http://127.0.0.1:{port or self.port}"
        if self.scheme == "s3":
            keys = {"AWS_ACCESS_KEY_ID": S3_KEY, "AWS_SECRET_ACCESS_KEY": S3_SECRET}
            return keys | {"AWS_ENDPOINT_URL": address, "AWS_REGION": "us-east-1"}
        settings = f"AccountName=acct;AccountKey={AZURE_KEY};BlobEndpoint={address}/acct"
        return {"AZURE_STORAGE_CONNECTION_STRING": settings}

    def options(self):
        """For delta-rs."""
        if self.scheme == "s3":
            return self.env() | {"allow_http": "true"}
        endpoint = f"http://127.0.0.1:{self.port}/acct"
        return {"account_name": "acct", "account_key": AZURE_KEY, "endpoint": endpoint, "allow_http": "true"}

    @functools.cached_property
    def store(self):
        config = {name.lower(): value for name, value in self.options().items() if name != "allow_http"}
        return obstore.store.from_url(self.url, config=config, client_options={"allow_http": True})

    def put(self, key, content):
        self.store.put(key, content.encode() if isinstance(content, str) else content)

    def open_to_all(self):
        """On S3: lets in requests with no signature, which a relay may then change."""
        places = [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"]
        policy = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": places}
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{S3_KEY}:{S3_SECRET}"]
        text = json.dumps({"Version": "2012-10-17", "Statement": [policy]})
        digest = hashlib.sha256(text.encode()).hexdigest()
        body = ["-H", "Content-Type: application/json", "-H", f"x-amz-content-sha256: {digest}", "-d", text]
        url = f"http://127.0.0.1:{self.port}/{self.name}?policy="
        subprocess.run(["curl", "-fsS", "--noproxy", "*", "-X", "PUT", *signed, *body, url], check=True)

    def names(self):
        return {found["path"]: found["size"] for page in self.store.list() for found in page}


@contextlib.contextmanager
def s3():
    with home() as folder:
        port = free_port()
        command = ["minio", "server", "data", "--address", f"127.0.0.1:{port}", "--quiet"]
        env = {"MINIO_ROOT_USER": S3_KEY, "MINIO_ROOT_PASSWORD": S3_SECRET, "HOME": str(folder)}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        with serving(command, folder, lambda: listens(port), env=os.environ | env):
            client = {"endpoint_override": f"http://127.0.0.1:{port}", "region": "us-east-1"}
            client |= {
                "allow_bucket_creation": True,
                "allow_delayed_open": True,
                "retry_strategy": fs.AwsStandardS3RetryStrategy(10),
            }
            yield Bucket("s3", port, fs.S3FileSystem(access_key=S3_KEY, secret_key=S3_SECRET, **client))


@contextlib.contextmanager
def azurite():
    with home() as folder:
        port = free_port()
        command = [
            "azurite-blob",
            "--blobHost",
            "127.0.0.1",
            "--blobPort",
            str(port),
            "--inMemoryPersistence",
        ]
        command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        env = os.environ | {"AZURITE_ACCOUNTS": f"acct:{AZURE_KEY}"}
        with serving(command, folder, lambda: listens(port), env=env):
            places = {f"{api}_storage_authority": f"127.0.0.1:{port}" for api in ("blob", "dfs")}
            places |= {f"{api}_storage_scheme": "http" for api in ("blob", "dfs")}
            yield Bucket("az", port, fs.AzureFileSystem("acct", account_key=AZURE_KEY, **places))
