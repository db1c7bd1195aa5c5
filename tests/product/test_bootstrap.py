"""bootstrap.py's choices, with real pip and uv. A proxy on loopback plays every index, so nothing leaves."""

import ast
import io
import os
import shlex
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from uv import find_uv_bin

import bootstrap

MIRROR, PYTORCH = "mirror.test", "download.pytorch.org"


def wheel(name, version):
    buffer, folder = io.BytesIO(), f"{name}-{version}.dist-info"
    needs = "Requires-Dist: triton\n" * (name == "torch" and "+" not in version)
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        archive.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{folder}/RECORD", f"{folder}/METADATA,,\n{folder}/WHEEL,,\n{folder}/RECORD,,\n")
    return buffer.getvalue()


class Proxy(BaseHTTPRequestHandler):
    """The mirror has plain releases. PyTorch's index has, under /whl/cpu, the build `+cpu`, and so on."""

    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.close_connection = True
        if self.path.partition(":")[0] not in self.server.reachable:
            self.send_error(403)
            return
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Proxy(inner, self.client_address, self.server)

    def do_GET(self):
        _, first, *parts = self.path.rstrip("/").split("/")
        version = f"2.0+{parts.pop(0)}" if first == "whl" else "2.0"
        link = f"{parts[0]}-{version}-py3-none-any.whl"
        body = wheel(parts[0], version) if parts[1:] else f'<a href="{link}">{link}</a>'.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def factory(tmp_path, monkeypatch):
    """A machine on which only pip knows of the mirror, the proxy and its certificate."""
    authority, server = trustme.CA(), ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    server.reachable, server.tls = {MIRROR, PYTORCH}, ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(MIRROR, PYTORCH).configure_cert(server.tls)
    authority.cert_pem.write_to_path(tmp_path / "factory.pem")
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_")) or "PROXY" in name.upper()]:
        monkeypatch.delenv(name)
    for name, value in {"UV_NO_CONFIG": "1", "UV_NO_CACHE": "1", "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{MIRROR}/simple")
    monkeypatch.setenv("PIP_PROXY", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "unplugged"))
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "factory.pem"))
    root = tmp_path / "my 文件"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    for name, value in {"ROOT": root, "VENV": root / ".venv"}.items():
        monkeypatch.setattr(bootstrap, name, value)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


def install(*words):
    """What is installed afterwards. With no words, torch is installed as bootstrap.py does it."""
    variables = bootstrap.uv_variables(bootstrap.pip_settings(sys.executable))
    command = [find_uv_bin(), "pip", "install", "--python", bootstrap.VENV]
    words = words or ["torch", *bootstrap.torch_options([*command, "torch"], variables, offline=False)]
    bootstrap.run(*command, *words, variables=variables)
    return sorted(path.name.removesuffix(".dist-info") for path in bootstrap.VENV.rglob("*.dist-info"))


def with_nvidia(monkeypatch, present):
    monkeypatch.setattr(shutil, "which", lambda name: name if present else None)
    monkeypatch.setenv("UV_CUDA_DRIVER_VERSION", "580.95.05")


@pytest.mark.only_on("linux", "windows", reason="a Mac has only one build of torch")
@pytest.mark.parametrize(("nvidia", "build"), [(False, "torch-2.0+cpu"), (True, "torch-2.0+cu13")])
def test_torch_fits_the_machine(factory, monkeypatch, nvidia, build):
    with_nvidia(monkeypatch, nvidia)
    (installed,) = install()
    assert installed.startswith(build)


@pytest.mark.only_on("linux", reason="only Linux's torch needs triton")
@pytest.mark.parametrize(("nvidia", "expected"), [(False, ["torch-2.0"]), (True, ["torch-2.0", "triton-2.0"])])
def test_without_pytorchs_index_torch_comes_from_the_mirror(factory, monkeypatch, capsys, nvidia, expected):
    with_nvidia(monkeypatch, nvidia)
    factory.reachable = {MIRROR}
    assert install() == expected and "the usual index" in capsys.readouterr().out


@pytest.mark.only_on("linux", "windows", reason="a Mac has no NVIDIA GPU")
def test_the_line_for_an_unused_gpu_replaces_torch(factory, monkeypatch):
    from nodule_data.train.unused_gpu import REINSTALL

    with_nvidia(monkeypatch, True)
    assert install("torch", "torchvision", "--torch-backend=cpu") == ["torch-2.0+cpu", "torchvision-2.0+cpu"]
    assert ["+cu13" in name for name in install(*shlex.split(REINSTALL))] == [True, True]


def test_pips_files_and_variables_rank_as_in_pip(factory, tmp_path, monkeypatch):
    text = "[global]\ntimeout = 1\nproxy = a\ntrusted-host =\n  b\n  c\n[install]\ntimeout = 2\n[wheel]\ntimeout = 3\n"
    (tmp_path / "pip.ini").write_text(text, "ascii")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.ini"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", "the user's own")
    variables = bootstrap.uv_variables(bootstrap.pip_settings(sys.executable))
    assert (variables["UV_HTTP_TIMEOUT"], variables["UV_INSECURE_HOST"]) == ("2", "b c")
    assert variables["HTTPS_PROXY"] == os.environ["PIP_PROXY"] and "UV_DEFAULT_INDEX" not in variables


@pytest.mark.parametrize(
    ("python", "system", "extra", "told"),
    [
        ((3, 10), "win-amd64", "all", "needs 3.11 to 3.14"),
        ((3, 15), "linux-x86_64", "inspect", "needs 3.11 to 3.14"),
        ((3, 12), "win32", "all", "64-bit Python"),
        ((3, 12), "win-arm64", "all", "64-bit Python"),
        ((3, 12), "linux-armv7l", "inspect", "linux-armv7l"),
        ((3, 12), "macos-15-x86_64", "all", "Apple chip"),
        ((3, 12), "macos-13-arm64", "train", "macOS 14"),
        ((3, 12), "macos-15-x86_64", "station", None),
        ((3, 14), "macos-26-arm64", "all", None),
        ((3, 11), bootstrap.this_system(), "inspect", None),
    ],
)
def test_an_unsupported_python_or_system_gets_a_sentence(python, system, extra, told):
    reason = bootstrap.refusal(python, system, [extra])
    assert told in reason if told else reason is None


def test_an_old_python_can_read_the_file():
    with open(bootstrap.__file__, encoding="utf-8") as file:
        assert ast.parse(file.read(), feature_version=(3, 7))
