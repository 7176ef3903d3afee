"""One network connection to an MQTT broker: paho's client, driven by the event loop."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Any, cast

from paho.mqtt.client import Client as Paho
from paho.mqtt.client import ConnectFlags, DisconnectFlags, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

UNUSED_FILTER = "flowkit/never-subscribed"
_READS_AT_ONCE = 500


class Link:
    """It is opened once. Nothing that arrives is acknowledged unless its owner says so."""

    def __init__(self, paho: Paho) -> None:
        self.paho = paho
        self.is_lost = False
        self.is_garbled = False
        """Whether it ended at a packet that paho cannot read."""
        self.farewell: ReasonCode | None = None
        """Why the broker ended it, which only MQTT 5 can say."""
        self.greeting: tuple[ConnectFlags, ReasonCode, Properties | None] | None = None
        self.answers: dict[int, list[ReasonCode] | None] = {}
        """The packet ids whose answers someone waits for."""
        self.on_message: Callable[[MQTTMessage], None] = lambda message: None
        self.on_lost: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._socket: socket.socket | None = None
        self._is_paused = False
        self._has_read = False
        self._keeping_alive: asyncio.Task[None] | None = None

    async def open(self, connect: Callable[[], object]) -> None:
        """`connect` is paho's, which blocks. Raises OSError."""
        paho = self.paho
        connecting = self._loop.run_in_executor(None, connect)
        try:
            await asyncio.shield(connecting)
        except asyncio.CancelledError:
            connecting.add_done_callback(lambda done: done.exception() or paho.disconnect())
            raise
        self._socket = sock = cast(socket.socket | None, paho.socket())
        if not sock:
            self.drop()
            return
        paho.on_connect = lambda _client, _data, *greeting: self._greeted(*greeting)
        paho.on_message = self._received
        paho.on_publish = lambda _client, _data, mid, code, _properties: self._answered(mid, [code])
        paho.on_subscribe = paho.on_unsubscribe = lambda _client, _data, mid, codes, _: self._answered(mid, codes)
        paho.on_disconnect = lambda _client, _data, flags, code, _properties: self._dismissed(flags, code)
        paho.on_socket_close = lambda *_: self.drop()
        paho.on_socket_register_write = lambda *_: None if self.is_lost else self._loop.add_writer(sock, self._write)
        self._loop.add_reader(sock, self._read)
        self._loop.add_writer(sock, self._write)
        self._keeping_alive = asyncio.create_task(self._keep_alive())

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Or until the connection is lost. It is tested after each answer from the broker."""
        while not (condition() or self.is_lost):
            self._news.clear()
            await self._news.wait()

    def pause(self) -> None:
        """Read nothing more, so that TCP holds the broker back, but keep the connection alive."""
        if self._socket and not (self._is_paused or self.is_lost):
            self._is_paused = True
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._socket and self._is_paused and not self.is_lost:
            self._is_paused = False
            self._loop.add_reader(self._socket, self._read)
            self._loop.call_soon(self._read)

    def drop(self) -> None:
        if self.is_lost:
            return
        self.is_lost = True
        if self._socket:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()
        if self._keeping_alive:
            self._keeping_alive.cancel()
        self._news.set()
        self.on_lost()

    def _read(self) -> None:
        for _ in range(_READS_AT_ONCE):
            if self.is_lost or self._is_paused:
                return
            self._has_read = False
            try:
                self.is_garbled = self.paho.loop_read() == MQTTErrorCode.MQTT_ERR_PROTOCOL
            except Exception:
                # paho 2.1 raises what its parser does, and would read the same packet again for ever.
                self.is_garbled = True
                self.drop()
            # The event loop does not see what TLS has decrypted already.
            if not (self._has_read or (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending())):
                return
        self._loop.call_soon(self._read)

    def _write(self) -> None:
        # paho sends each packet by itself. Nagle's algorithm gathers them, and switching it off sends the last.
        self._send_at_once(False)
        self.paho.loop_write()
        self._send_at_once(True)
        if self._socket and not (self.is_lost or self.paho.want_write()):
            self._loop.remove_writer(self._socket)

    def _send_at_once(self, value: bool) -> None:
        if self._socket and not self.is_lost:
            try:
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, value)
            except OSError:
                self.drop()

    async def _keep_alive(self) -> None:
        while self.paho.keepalive:
            await asyncio.sleep(min(self.paho.keepalive / 4, 5))
            if self._is_paused:
                # Any packet will do. paho would miss the answer to a ping, and hang up.
                self.paho.unsubscribe(UNUSED_FILTER)
            else:
                self.paho.loop_misc()

    def _greeted(self, flags: ConnectFlags, code: ReasonCode, properties: Properties | None) -> None:
        self.greeting = flags, code, properties
        self._news.set()

    def _received(self, _client: Paho, _data: Any, message: MQTTMessage) -> None:
        self._has_read = True
        self.on_message(message)

    def _answered(self, packet_id: int, codes: list[ReasonCode]) -> None:
        self._has_read = True
        if packet_id in self.answers:
            self.answers[packet_id] = codes
            self._news.set()

    def _dismissed(self, flags: DisconnectFlags, code: ReasonCode) -> None:
        if flags.is_disconnect_packet_from_server:
            self.farewell = code
