"""Moves bytes over one TCP connection. It takes an order a line, and answers each when it is done."""

import socket
import sys

ADDRESS = ("192.0.2.1", 5000)


def main() -> None:
    for line in sys.stdin:
        order, _, amount = line.strip().partition(" ")
        if order == "listen":
            listener = socket.create_server(ADDRESS)
        elif order == "accept":
            connection, _ = listener.accept()
        elif order == "connect":
            connection = socket.create_connection(ADDRESS)
        elif order == "send":
            connection.sendall(bytes(int(amount)))
        elif order == "receive":
            left = int(amount)
            while left:
                left -= len(connection.recv(min(left, 1 << 20)))
        print("done", flush=True)


main()
