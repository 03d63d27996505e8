"""Bodies whose layout only their protocol knows. Each writes a list of values, and reads it back."""

from invented.lengths import prefixed, take_prefixed
from invented.strict import after, need, padding, take

MOST_VALUES = 4  # three, and a ticket
CHAINS = ("strings", "tlv", "counted", "nested")


class Rest:
    name = "rest"

    def write(self, values):
        return values[0]

    def read(self, data):
        return [data]


class Chain:
    """Values that each follow their length, and in all but `strings` a tag. `lengths` has one for each position."""

    def __init__(self, form, lengths, outer, alignment):
        self.form, self.lengths, self.outer, self.alignment = form, lengths, outer, alignment
        self.name = f"{form}({lengths[0].name})" + (f"%{alignment}" if alignment > 1 else "")

    def tag(self, position):
        return b"" if self.form == "strings" else bytes([position + 1])

    def write(self, values):
        chain = b"".join(
            self.tag(at) + prefixed(self.lengths[at], value) + padding(len(value), self.alignment)
            for at, value in enumerate(values)
        )
        if self.form == "nested":
            return b"\x70" + prefixed(self.outer, chain)
        return bytes([len(values)]) + chain if self.form == "counted" else chain

    def read(self, data):
        if self.form == "counted":
            (count,), data = take(data, 1)
        if self.form == "nested":
            data, rest = take_prefixed(self.outer, after(b"\x70", data))
            need(not rest)
        values = []
        while data:
            need(len(values) < MOST_VALUES)
            value, data = take_prefixed(self.lengths[len(values)], after(self.tag(len(values)), data))
            data = after(padding(len(value), self.alignment), data)
            values.append(value)
        need(self.form != "counted" or count == len(values))
        return values


class Offsets:
    """A count, a table of offsets and lengths, and then the values, as in SMB and NTLM.

    `base` is the offset of the body itself.
    """

    def __init__(self, pick, number, alignment):
        self.number, self.alignment, self.base = number, alignment, 0
        self.step = pick.choice([1, -1])  # whether the offset or the length comes first
        self.name = f"offsets({number.name})" + (f"%{alignment}" if alignment > 1 else "")

    def write(self, values):
        start, table, heap = self.base + 1 + 2 * self.number.width * len(values), b"", b""
        for value in values:
            heap += padding(start + len(heap), self.alignment)
            table += b"".join(map(self.number.write, (start + len(heap), len(value))[:: self.step]))
            heap += value
        return bytes([len(values)]) + table + heap

    def read(self, data):
        (count,), table = take(data, 1)
        need(count <= MOST_VALUES)
        values = []
        for _ in range(count):
            first, table = self.number.read(table)
            second, table = self.number.read(table)
            offset, size = (first, second)[:: self.step]
            values.append(data[offset - self.base :][:size])
        need(self.write(values) == data)
        return values
