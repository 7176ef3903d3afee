"""Run as a program: gives steps input past their limits under a memory cap, and prints what they said."""

import bz2
import gc
import gzip
import http.server
import io
import json
import lzma
import resource
import threading
import zipfile
from importlib.util import find_spec

import zstandard

from flowkit import FlowFile
from flowkit import processors as steps
from flowkit.testing import run

CAP = 768 * 2**20
MB = 2**20


def bomb(compress):
    """4 GB of zeros, as many members."""
    return compress(bytes(8 * MB)) * 512


def zstd_bomb():
    """4 GB in one frame, as blocks that each repeat a byte 128 K times."""
    block = (128 * 1024 << 3 | 0b10).to_bytes(3, "little") + b"\0"
    return zstandard.FRAME_HEADER + b"\0\x58" + block * 32768 + b"\1\0\0"


def zip_bomb():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(65 * MB))
    return buffer.getvalue()


class Compressing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = zstd_bomb() if self.path == "/zstd" else gzip.compress(bomb(gzip.compress))
        self.send_response(200)
        self.send_header("content-encoding", "zstd" if self.path == "/zstd" else "gzip, gzip")
        self.end_headers()
        self.wfile.write(body)


def cases(url):
    deep = b"[" * 5 * MB
    yield "nesting: EvaluateJsonPath", steps.EvaluateJsonPath("$..a"), "a", deep
    yield "nesting: SplitJson", steps.SplitJson(), "a", deep
    yield "nesting: RenderTemplate", steps.RenderTemplate("{{ json }}"), "a", deep
    yield "nesting: records", steps.ConvertRecord(), "a.json", deep
    line = b'"' + b"a" * 66 * MB
    for name in ("a.csv", "a.json", "a.jsonl"):
        yield f"record: {name}", steps.ConvertRecord(), name, line
    yield "split: SplitText", steps.SplitText(), "a", line
    yield "split: SplitJson", steps.SplitJson(), "a", line
    yield "line: ReplaceText", steps.ReplaceText("a", "b", max_size="4 MB"), "a", line
    yield "whole: ExtractText", steps.ExtractText({"a": "a"}), "a", line
    del line
    yield "record: unclosed quote", steps.ConvertRecord(), "a.csv", b'a,b\n1,"' + b"1234567\n" * 9 * MB
    yield "record: endless row", steps.ConvertRecord(), "a.csv", b"a,b\n" + (b'"' + b"a" * 1021 + b'\n",') * 66_000
    yield "columns: csv", steps.ConvertRecord(), "a.csv", b"a," * 8 * MB
    small = {"max_size": "20 MB"}
    for name, library in {"a.gz": gzip, "a.bz2": bz2, "a.xz": lzma}.items():
        yield f"expansion: {name}", steps.CompressContent("decompress", **small), name, bomb(library.compress)
    yield "expansion: a.zst", steps.CompressContent("decompress"), "a.zst", zstd_bomb()
    yield "expansion: a.tar.zst", steps.UnpackContent(), "a.tar.zst", zstd_bomb()
    yield "expansion: a.zip", steps.UnpackContent(), "a.zip", (zipped := zip_bomb())
    if find_spec("python_calamine"):
        yield "expansion: a.xlsx", steps.ConvertRecord(), "a.xlsx", zipped
    yield "response: zstd", steps.InvokeHTTP(f"{url}/zstd", **small), "a", b"a"
    yield "layers: gzip", steps.InvokeHTTP(f"{url}/twice"), "a", b"a"


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    server = http.server.HTTPServer(("127.0.0.1", 0), Compressing)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, said = f"http://127.0.0.1:{server.server_port}", {}
    for label, step, name, content in cases(url):
        out = run(step, [FlowFile(content, {"filename": name})], connections={url: url})
        failed = [each for each in out["failure"] if each.content == content]
        said[label] = [(each.attributes.get("error.type"), each.attributes["error.message"]) for each in failed]
        del out, failed, content
        gc.collect()
    print(json.dumps(said))


if __name__ == "__main__":
    main()
