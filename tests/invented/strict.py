"""How the parsers refuse their input."""


class Refused(Exception):
    pass


def need(condition):
    if not condition:
        raise Refused


def take(data, size):
    """Returns the first `size` bytes, and the rest."""
    need(0 <= size <= len(data))
    return data[:size], data[size:]


def after(prefix, data):
    need(data.startswith(prefix))
    return data[len(prefix) :]


def padding(size, alignment):
    return bytes(-size % alignment)
