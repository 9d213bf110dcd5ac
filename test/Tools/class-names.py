# RUN: %python %s %root

# Two classes of one name link without a complaint, and then share their inline members.

import re
import sys
from collections import defaultdict
from pathlib import Path

DEFINITION = re.compile(r"(?:template <.*> )?(?:class|struct|enum class|enum) (\w+)\b(?!::|;)")

root = Path(sys.argv[1])
places = defaultdict(set)
for folder in ("include", "lib", "tools"):
    for path in [*(root / folder).rglob("*.h"), *(root / folder).rglob("*.cpp")]:
        scopes = []
        for line in path.read_text().splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                scopes.append(opened[1])
            elif line.startswith("} // namespace"):
                scopes.pop()
            elif "" not in scopes and (defined := DEFINITION.match(line)):
                places["::".join([*scopes, defined[1]])].add(str(path.relative_to(root)))

assert "mlir::softmax::Schedule" in places
clashes = {name: files for name, files in places.items() if len(files) > 1}
assert not clashes, clashes
