# RUN: %python %s

# An editor's session with softmax-lsp-server, over standard input and output.

import json
import subprocess

SOURCE = """func.func @f(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = softmax.softmax %x axis AXIS : tensor<4x8xf32> -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}"""
document = {"uri": "file:///model.mlir"}
opened = {**document, "languageId": "mlir", "version": 1, "text": SOURCE.replace("AXIS", "2")}
requests = [
    {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
    {"method": "textDocument/didOpen", "params": {"textDocument": opened}},
    {
        "method": "textDocument/didChange",
        "params": {
            "textDocument": {**document, "version": 2},
            "contentChanges": [{"text": SOURCE.replace("AXIS", "1")}],
        },
    },
    {
        "id": 2,
        "method": "textDocument/hover",
        "params": {"textDocument": document, "position": {"line": 1, "character": 12}},
    },
    {"id": 3, "method": "shutdown"},
    {"method": "exit"},
]
bodies = [json.dumps({"jsonrpc": "2.0", **request}).encode() for request in requests]
stream = subprocess.run(
    ["softmax-lsp-server"],
    input=b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies),
    stdout=subprocess.PIPE,
    check=True,
    timeout=120,
).stdout

replies = []
while stream:
    header, stream = stream.split(b"\r\n\r\n", 1)
    length = int(header.removeprefix(b"Content-Length: "))
    replies.append(json.loads(stream[:length]))
    stream = stream[length:]

(broken,), mended = (
    reply["params"]["diagnostics"]
    for reply in replies
    if reply.get("method") == "textDocument/publishDiagnostics"
)
assert broken["message"].startswith("'softmax.softmax' op expects an axis"), broken
assert broken["range"]["start"] == {"line": 1, "character": 7}, broken
assert mended == []
(hover,) = (reply["result"]["contents"]["value"] for reply in replies if reply.get("id") == 2)
assert '"softmax.softmax"' in hover and "array<i64: 1>" in hover, hover
