"""Servers on loopback for scans that are not on disk: HTTPS, MinIO's S3, and a relay that loses connections."""

import datetime
import ipaddress
import os
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from processes import free_port, wait_until

S3_KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "tester-secret"}


@contextmanager
def _serving(server):
    threading.Thread(target=partial(server.serve_forever, 0.02), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


def write_certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate = builder.add_extension(hosts, False).sign(key, hashes.SHA256()).public_bytes(pem)
    path.write_bytes(certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return path


class _Files(SimpleHTTPRequestHandler):
    def parse_request(self):
        is_sound = super().parse_request()
        self.server.asked.append(getattr(self, "path", ""))
        return is_sound

    def do_GET(self):
        if status := self.server.status_of(self.path):
            return self.send_error(status)
        return super().do_GET()

    def log_message(self, *_):
        pass


def web_server(folder, certificate=None):
    """It lists the paths that it was `asked` for. `status_of` a path may give an error for it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder), bind_and_activate=False)
    server.request_queue_size, server.asked, server.status_of = 64, [], lambda path: None
    server.server_bind()
    server.server_activate()
    if certificate:
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.address = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
    return _serving(server)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, suppress(OSError):
            threading.Thread(target=self._ask, args=(far,), daemon=True).start()
            while answer := far.recv(4096):
                if len(answer) == 4096 and self.server.losses > 0:
                    self.server.losses -= 1
                    self.request.sendall(answer[:2000])
                    break
                self.request.sendall(answer)
            self.request.shutdown(socket.SHUT_RDWR)

    def _ask(self, far):
        with suppress(OSError):
            while question := self.request.recv(4096):
                far.sendall(question)


def lossy_relay(port):
    """The next `losses` long answers break off part of the way."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay)
    server.daemon_threads, server.target, server.losses = True, port, 0
    server.address = f"http://127.0.0.1:{server.server_address[1]}"
    return _serving(server)


@contextmanager
def s3_server(folder):
    """MinIO, with the empty bucket `scans`. Gives its port."""
    if not shutil.which("minio"):
        pytest.skip("MinIO is not installed")
    (folder / "scans").mkdir(parents=True)
    port = free_port()
    settings = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), S3_KEYS.values(), strict=True))
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder.parent)}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/minio/health/cluster", trust_env=False).is_success

    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            wait_until(is_ready)
            yield port
        finally:
            process.kill()
