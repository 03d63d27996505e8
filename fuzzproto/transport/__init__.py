"""Carries bytes to and from the target.

A `Transport` is what a URL names. It opens a `Stream`, a `Connection` buffers that stream and passes it through TLS,
and the `Pump` moves the bytes of all connections. `registry` lists the transports.
"""
