"""Tells the frames of runtimes and standard libraries from a program's own, also when they are linked into it."""

import re
from collections.abc import Iterable
from itertools import takewhile

_SOURCE_LINE = re.compile(r":\d+$")
_RUNTIME_SOURCE = re.compile(
    r"^/usr/include/|include/c\+\+/|/lib/(gcc|clang)/|libstdc\+\+-v3/|libgcc/|"
    r"libsanitizer/|compiler-rt[/.]|\b([a-z]{1,2}san|sanitizer)_\w{1,60}\.(cpp|cc|inc)\b|"
    r"sysdeps/|^(\./)?(csu|nptl|libio|stdio-common)/|"
    r"library/(std|core|alloc|panic_abort|panic_unwind)/src/|^/rust/deps/"
)
# These folders of glibc have names that any project may use, so the function has to be one of glibc's too.
_C_LIBRARY_SOURCE = re.compile(r"(\./)?(assert|debug|malloc|misc|posix|signal|stdlib|string|time)/")
_RUNTIME_PREFIXES = (
    *("std::", "__gnu_cxx::", "__gnu_debug::", "__cxxabiv1::", "operator new", "operator delete"),
    *("__interceptor", "___interceptor", "__sanitizer", "__asan", "__msan", "__tsan", "__ubsan", "__GI_", "__libc_"),
)
# Of the C library. They do not call the program back, so whatever runs inside them is the library's too.
_LEAF = re.compile(
    r"abort|raise|gsignal|pthread_kill|__assert_fail|__stack_chk_fail|__\w+_chk|__cxa_(re)?throw|"
    r"c?free|(m|c|re|aligned_)alloc|posix_memalign|v?(s|sn|f|d|as)?(print|scan)f|f?puts|fwrite|fread|fgets|fclose|"
    r"mem(r?chr|cmp|cpy|mem|move|set)|ato[fil]|strto(u?ll?|[dfk]|k_r)|"
    r"st[rp][nl]?(cpy|cat|len|dup|cmp|casecmp)|str(r?chr|str|c?spn|pbrk|sep)"
)
# By name alone: identifiers that C reserves, entry points, and Rust's standard library.
_RESERVED = re.compile(
    r"__|_IO_|_int_|_dl_|_Unwind_|(_start|start_thread|clone3?|qsort(_r)?|msort_with_tmp|rust_\w*(panic|unwind))$|"
    r"(core|alloc)::[a-z_]+::|panic_(abort|unwind)::"
)
_MANGLED = re.compile(r"_ZZ?N?K?(S[tabsiod]|9__gnu_cxx|10__cxxabiv1|(3std|4core|5alloc).*17h[0-9a-f]{16}E)")
_GO_PACKAGE = re.compile(
    r"panic$|(archive|bufio|bytes|cmp|compress|container|context|crypto|database|debug|encoding|errors|fmt|hash|html|"
    r"image|internal|io|iter|log|maps|math|mime|net|os|path|reflect|regexp|runtime|slices|sort|strconv|strings|sync|"
    r"syscall|text|time|unicode|vendor)[./]"
)


def has_line(place: str) -> bool:
    return bool(_SOURCE_LINE.search(place))


def is_runtime(function: str, place: str) -> bool:
    """The source file decides if there is one, since a program may use any name for its own functions."""
    name = bare_name(function)
    if name.startswith(_RUNTIME_PREFIXES) or _RUNTIME_SOURCE.search(place):
        return True
    if place.rpartition(":")[0].endswith((".go", ".s")):
        return bool(_GO_PACKAGE.match(function))
    if has_line(place) and not _C_LIBRARY_SOURCE.match(place):
        return False
    return bool(_RESERVED.match(name) or _MANGLED.match(name)) or _is_leaf(name)


def runtime_depth(frames: Iterable[tuple[str, str]]) -> int:
    """How many of the innermost frames, each a function and a place, lie in a call to the C library."""
    lineless = takewhile(lambda frame: not has_line(frame[1]), frames)
    return max((depth for depth, (function, _) in enumerate(lineless, 1) if _is_leaf(function)), default=0)


def bare_name(function: str) -> str:
    """Without the return type, template arguments and parameters. For a Rust method, this starts with its type."""
    if function.startswith("<"):
        owner = function.lstrip("<&").removeprefix("mut ").removeprefix("dyn ").partition(" as ")
        # A trait of the standard library for a type without a path, such as `usize`, is implemented there.
        function = owner[0] if "::" in owner[0].partition("<")[0] or not owner[2] else owner[2]
    if function.startswith("operator "):
        return function
    kept, depth = [], 0
    for piece in re.split(r"([][<>()])", function):
        if piece in ("<", "(", "["):
            depth += 1
        elif piece in (">", ")", "]"):
            depth = max(0, depth - 1)
        elif not depth:
            kept.append(piece)
            if piece.endswith("operator"):  # its brackets are not in pairs
                break
    words = [word for word in "".join(kept).split() if word not in ("const", "&", "&&")]
    return words[-1] if words else ""


def _is_leaf(name: str) -> bool:
    return bool(_LEAF.fullmatch(name.partition(".")[0]))  # a compiler adds suffixes such as .cold
