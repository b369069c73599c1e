"""Whatever a cache entry's file holds, the cache gives the right bytes and repairs the file."""

import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["jagged._cache"]):
    from jagged._cache import _checksum, cached

PAYLOAD = b"\x7fELF and so on"


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAGGED_CACHE_DIR"] = folder
        cached("key", lambda: PAYLOAD)
        (path,) = Path(folder).iterdir()
        intact = path.read_bytes()

        def is_forged(contents):
            # The fuzzer sees what is compared, and so learns the checksums of other payloads.
            checksum, payload = contents[:32], contents[32:]
            return payload != PAYLOAD and checksum == _checksum(path.name, payload)

        def check(data):
            # The bytes are the file, and then damage to the intact one.
            damaged = bytes(a ^ b for a, b in zip(intact, data, strict=False))
            for contents in (data, damaged, damaged + intact[len(data) :], intact + data):
                if is_forged(contents):
                    continue
                path.write_bytes(contents)
                assert cached("key", lambda: PAYLOAD) == PAYLOAD
                assert path.read_bytes() == intact

        atheris.Setup(sys.argv, check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
