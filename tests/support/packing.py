"""Archives made in memory."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib

import inflate64
import py7zr
import pyzipper

from tablehaul.runtime.zstandard import zstd

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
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


def aes_zip(members, password, bits=256, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with pyzipper.AESZipFile(buffer, "w", method) as archive:
        archive.setpassword(password.encode())
        archive.setencryption(pyzipper.WZ_AES, nbits=bits)
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def zip_with_method(method, name, data):
    """Store the packed bytes, and then correct the method, checksum and size in both headers."""
    deflater = inflate64.Deflater()
    packed = deflater.deflate(data) + deflater.flush() if method == 9 else zstd.compress(data)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, packed)
    whole = bytearray(buffer.getvalue())
    for start in (8, whole.rindex(b"PK\x01\x02") + 10):
        struct.pack_into("<H", whole, start, method)
        struct.pack_into("<III", whole, start + 6, zlib.crc32(data), len(packed), len(data))
    return bytes(whole)
