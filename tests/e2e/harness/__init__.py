"""Drives the real binary over real sockets. The fixtures are in conftest.py."""

from .certificates import Authority
from .client import Client
from .gateway import BINARY, Gateway, command
from .load import Load, at_once, in_background
from .postgres import Postgres, sql
from .programs import ROOT, program
from .upstream import Gate, Upstream, reply, slow
from .waiting import PATIENCE, Stopwatch, eventually, holds_for
from .wire import MOST_IN_TRANSIT, Closed, Message, chunk, reserve_port

__all__ = [
    "BINARY", "MOST_IN_TRANSIT", "PATIENCE", "ROOT", "Authority", "Client", "Closed", "Gate", "Gateway",
    "Load", "Message", "Postgres", "Stopwatch", "Upstream", "at_once", "chunk", "command", "eventually",
    "holds_for", "in_background", "program", "reply", "reserve_port", "slow", "sql",
]
