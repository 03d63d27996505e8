"""Frames of runtimes and standard libraries are known by their source file, or else by their name."""

import pytest

from fuzzproto.process.runtimes import is_runtime
from fuzzproto.process.target import Frame, without_runtime


@pytest.mark.parametrize(
    ("function", "place"),
    [
        ("memcpy", "/usr/include/x86_64-linux-gnu/bits/string_fortified.h:29"),
        ("std::vector<int, std::allocator<int> >::operator[](unsigned long) const", "app+0x10"),
        ("bool std::operator< <char>(std::string const&, char const*)", "app+0x10"),
        ("_ZNKSt6vectorIiSaIiEE14_M_range_checkEm", ""),
        ("__assert_fail_base.cold", "app+0x10"),
        ("malloc_printerr", "./libio/genops.c:3"),
        ("abort", "stdlib/abort.c:79"),
        ("<usize as core::slice::index::SliceIndex<[T]>>::index", ""),
        ("core::panicking::panic_fmt", "app+0x10"),
        ("net/http.(*conn).serve", "net/http/server.go:1991"),
    ],
)
def test_a_frame_of_a_runtime(function, place):
    assert is_runtime(function, place)


@pytest.mark.parametrize(
    ("function", "place"),
    [
        ("__helper", "src/parse.c:10"),
        ("core::net::parse", "core/net.cc:10"),
        ("append", "string/append.c:10"),
        ("strip", "app+0x10"),
        ("std::vector<char> decode<int>(std::string const&)", "app+0x10"),
        ("<shop::Cart as core::fmt::Display>::fmt", ""),
        ("network/wire.Parse", "network/wire/parse.go:10"),
    ],
)
def test_a_frame_of_the_program(function, place):
    assert not is_runtime(function, place)


def test_all_that_runs_inside_a_static_c_library_is_skipped():
    names = ["raise", "abort", "malloc_printerr", "unlink_chunk.constprop", "free", "drop", "main", "__libc_start_main"]
    stack = without_runtime([Frame(name, "app+0x10", True) for name in names])
    assert [frame.function for frame in stack if frame.own] == ["drop", "main"]
