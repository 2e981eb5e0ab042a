"""A file in Git LFS: its content, its pointer, and where a repository stores it."""

import hashlib

CONTENT = b"1,2 \n3,4\n"
OID = hashlib.sha256(CONTENT).hexdigest()
STORED = f"lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}"


def pointer(size=None):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize {size or len(CONTENT)}\n"


FILES = {".gitattributes": "*.csv filter=lfs -text\n", "data.csv": pointer(), "sample.txt": pointer()}
