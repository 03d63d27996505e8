"""Reads the methods and messages in .proto files and descriptor sets."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fuzzproto import JobError


class ProtoMethod(NamedTuple):
    request: str
    response: str


class ProtoField(NamedTuple):
    name: str
    kind: str


class ProtoSchema(NamedTuple):
    """A kind is a message's full name, with a dot in front."""

    methods: dict[str, ProtoMethod]  # by path
    messages: dict[str, dict[int, ProtoField]]  # by kind and field number


@cache
def read_schema(names: str) -> ProtoSchema:
    if not find_spec("grpc_tools"):
        raise JobError("FUZZPROTO_PROTO needs the protobuf compiler; install it with: pip install 'fuzzproto[proto]'")
    schema = ProtoSchema({}, {})
    for file in (file for name in names.split(os.pathsep) if name for file in _described_files(Path(name))):
        package = f"{file.package}." if file.package else ""
        schema.messages.update(_messages(f".{package}", file.message_type))
        for service in file.service:
            for method in service.method:
                path = f"/{package}{service.name}/{method.name}"
                schema.methods[path] = ProtoMethod(method.input_type, method.output_type)
    return schema


def _messages(scope: str, described: Iterable[Any]) -> Iterator[tuple[str, dict[int, ProtoField]]]:
    for message in described:
        yield scope + message.name, {field.number: ProtoField(field.name, field.type_name) for field in message.field}
        yield from _messages(f"{scope}{message.name}.", message.nested_type)


def _described_files(path: Path) -> list[Any]:
    from google.protobuf.descriptor_pb2 import FileDescriptorSet
    from google.protobuf.message import DecodeError

    try:
        content = path.read_bytes()
        files = list(FileDescriptorSet.FromString(_compiled(path) if path.suffix == ".proto" else content).file)
    except OSError as error:
        raise JobError(f"cannot read {path}, which FUZZPROTO_PROTO names: {error.strerror}") from None
    except DecodeError:
        files = []
    if not files:
        raise JobError(f"{path}, which FUZZPROTO_PROTO names, is no descriptor set, and does not end in .proto")
    return files


def _compiled(path: Path) -> bytes:
    """Its imports are looked for in its own folder, and in each one above that."""
    source = path.absolute()
    with TemporaryDirectory() as folder:
        options = [*(f"-I{parent}" for parent in source.parents), "--include_imports", f"-o{folder}/set"]
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *options, str(source)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            problem, _, _ = done.stderr.strip().partition("\n")
            raise JobError(f"cannot compile {path}, which FUZZPROTO_PROTO names: {problem}")
        return Path(folder, "set").read_bytes()
