"""A gRPC service and client: orders.py server|faulty|raising|client PORT [gzip].

A negative count crashes the faulty one, and makes the raising one's handler fail.
"""

import logging
import os
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import grpc

messages, services = grpc.protos_and_services("orders.proto")
role, address = sys.argv[1], f"127.0.0.1:{sys.argv[2]}"


class Orders(services.OrdersServicer):
    tickets = set()  # noqa: RUF012

    def Login(self, account, context):
        self.log("Login", account)
        if account.password != os.environ.get("ORDERS_PASSWORD", "open sesame"):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong password")
        self.tickets.add(ticket := secrets.token_hex(12))
        context.set_trailing_metadata([("ticket", ticket)])
        return messages.Nothing()

    def Place(self, order, context):
        self.admit(context, "Place", order)
        if role == "faulty" and order.count < 0:
            os.abort()
        if role == "raising" and order.count < 0:
            raise ValueError("could not parse request count")
        return messages.Receipt(id=secrets.token_hex(8))

    def Watch(self, receipt, context):
        self.admit(context, "Watch", receipt)
        return (messages.Receipt(id=step) for step in ("packed", "sent", "delivered"))

    def Haggle(self, orders, context):
        for order in orders:
            self.admit(context, "Haggle", order)
            yield messages.Receipt(id="too little")

    def admit(self, context, method, message):
        if dict(context.invocation_metadata()).get("ticket") not in self.tickets:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "no such ticket")
        self.log(method, message)

    def log(self, method, message):
        with Path("calls.log").open("a") as log:
            print(method, message.SerializeToString()[:300].hex(), file=log)


def call():
    compression = grpc.Compression.Gzip if "gzip" in sys.argv else None
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)], compression) as channel:
        stub = services.OrdersStub(channel)
        _, login = stub.Login.with_call(messages.Account(user="clerk", password="open sesame"), timeout=10)
        options = {"metadata": [(key, value) for key, value in login.trailing_metadata()], "timeout": 10}
        notes = ["fragile", "ring twice " * (20 if compression else 1)]
        receipt = stub.Place(messages.Order(article="lamp", count=2, parcel={"grams": 900}, notes=notes), **options)
        assert len(list(stub.Watch(receipt, **options))) == 3
        offers = Queue()
        answers = stub.Haggle(iter(offers.get, None), **options)
        for article in ("chair", "table"):
            offers.put(messages.Order(article=article, count=4))
            next(answers)
        offers.put(None)
        assert not list(answers)


if role == "client":
    call()
else:
    logging.disable()  # so that only the status tells of an exception
    server = grpc.server(ThreadPoolExecutor(4))
    services.add_OrdersServicer_to_server(Orders(), server)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()
