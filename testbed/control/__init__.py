"""Code that clients and the supervisor share: the socket address, the channel and the messages."""
