FLAGS = -g -O1 -D_FORTIFY_SOURCE=2

all: server harness-afl harness-libfuzzer

server: server.c parser.c
	afl-cc $(FLAGS) -o $@ $^

harness-afl: harness.c parser.c
	afl-cc $(FLAGS) -fsanitize=fuzzer -o $@ $^

harness-libfuzzer: harness.c parser.c
	clang $(FLAGS) -fsanitize=fuzzer -o $@ $^
