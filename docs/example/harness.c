/* The same parser, for AFL++ and libFuzzer. An input is one message. */
#include <stddef.h>
#include <stdint.h>

const char *answer(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    answer(data, size);
    return 0;
}
