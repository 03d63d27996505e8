/* Answers one datagram of a made-up sensor protocol: records of a type, a length and a value. It has one bug. */
#include <stdint.h>
#include <string.h>

static const char *configure(const uint8_t *value, int size) {
    char unit[8] = "";
    uint32_t key;
    if (size < 5) return "short";
    memcpy(&key, value, 4);
    if (key != 0x7E57C0DE) return "locked";
    switch (value[4]) {
    case 'c': return "celsius";
    case 'f': return "fahrenheit";
    case 'u': return memcpy(unit, value + 5, size - 5), unit[0] ? "custom" : "blank"; /* the bug */
    default: return "no such unit";
    }
}

static const char *read_out(const uint8_t *value, int size) {
    if (size >= 5 && !memcmp(value, "level", 5)) return size > 5 && value[5] == '*' ? "all levels" : "level 7";
    if (size == 8 && !memcmp(value, "pressure", 8)) return "1013";
    return size && value[0] == '#' ? "by number" : "no such sensor";
}

const char *answer(const uint8_t *data, size_t size) {
    const char *last = "empty";
    for (; size >= 2; size -= 2 + data[1], data += 2 + data[1]) {
        if (data[1] > size - 2) return "truncated";
        switch (data[0]) {
        case 1: last = read_out(data + 2, data[1]); break;
        case 2: last = configure(data + 2, data[1]); break;
        case 0x7F: last = data[1] ? "echo" : "pong"; break;
        default: return "no such record";
        }
    }
    return last;
}
