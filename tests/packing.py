"""Archives made in memory."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import py7zr

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
ARCHIVES = ["zip", "7z", "tar", "tar.gz", "tar.bz2", "tar.xz"]


def pack(kind, members, **options):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    elif kind == "7z":
        with py7zr.SevenZipFile(buffer, "w", **options) as archive:
            for name, data in members.items():
                archive.writestr(data, name)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind[4:]}") as archive:
            for name, data in members.items():
                entry = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
