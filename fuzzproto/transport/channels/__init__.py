"""Plays a conversation that has several channels, or switches to TLS.

To the pump it is one `ChannelConnection`. Its stream is a `ChannelSet`, which holds an `OpenChannel` for each socket.
"""
