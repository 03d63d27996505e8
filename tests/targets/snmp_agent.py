"""An SNMPv3 agent on pysnmp, which dies when it is to store a long text. usage: snmp_agent.py PORT AUTH PRIV

AUTH and PRIV are pysnmp's names of the algorithms. Its one user is bob, with the passwords that fuzzproto has.
"""

import os
import sys

from pysnmp.carrier.asyncio.dgram import udp
from pysnmp.entity import config, engine
from pysnmp.entity.rfc3413 import cmdrsp, context
from pysnmp.smi.instrum import AbstractMibInstrumController


class Store(AbstractMibInstrumController):
    def write_variables(self, *bindings, **_):
        if any(hasattr(value, "asOctets") and len(value) > 99 for _, value in bindings):
            os.abort()
        return bindings


port, auth, priv = sys.argv[1:]
agent = engine.SnmpEngine()
passwords = os.environ["FUZZPROTO_PASSWORD"], os.environ["FUZZPROTO_PRIVACY_PASSWORD"]
config.add_v3_user(agent, "bob", getattr(config, auth), passwords[0], getattr(config, priv), passwords[1])
objects = context.SnmpContext(agent)
objects.unregister_context_name(b"")
objects.register_context_name(b"", Store())
cmdrsp.SetCommandResponder(agent, objects)
config.add_transport(agent, udp.DOMAIN_NAME, udp.UdpTransport().open_server_mode(("127.0.0.1", int(port))))
agent.transport_dispatcher.job_started(1)
agent.open_dispatcher()
