"""A loopback proxy in front of the tests' own server, which fails as networks do."""

import asyncio
from contextlib import asynccontextmanager, suppress

from tests.postgres import Server


class Proxy:
    def __init__(self, server: Server):
        self.refusing = False
        self.silent = False
        self.at_commit = None
        """What to do once, to a COMMIT that follows `after`: see `_commit`."""
        self.after = b"INSERT INTO totals"
        self.round_trips = 0
        self._server = server
        self._links = {}
        self._muted = set()

    def through(self, url):
        return url.replace(f":{self._server.port}/", f":{self.port}/") + "&connect_timeout=2"

    def cut(self):
        for client in self._links:
            client.transport.abort()

    def down(self):
        self.refusing = True
        self.cut()

    def mute(self):
        """Swallow all that is sent on the present connections, but serve new ones."""
        self._muted.update(self._links)

    def up(self):
        self.refusing = self.silent = False

    async def _link(self, from_client, client):
        self._links[client] = asyncio.current_task()
        server = None
        try:
            if not self.refusing:
                from_server, server = await asyncio.open_connection("127.0.0.1", self._server.port)
                replies = asyncio.create_task(self._replies(from_server, client))
                with suppress(OSError):
                    await self._requests(from_client, server, client)
                server.close()
                await replies
        except OSError:
            pass
        finally:
            client.close()
            del self._links[client]

    async def _requests(self, source, server, client):
        armed = False
        while data := await source.read(1 << 16):
            self.round_trips += data.endswith(b"S\0\0\0\4")
            armed = armed or (self.at_commit and self.after in data)
            if armed and self.at_commit and b"COMMIT" in data:
                return await self._commit(data, server, client)
            if not (self.silent or client in self._muted):
                server.write(data)

    async def _commit(self, data, server, client):
        how, self.at_commit = self.at_commit, None
        self._muted.add(client)
        if how != "lose the request":
            server.write(data)
            await asyncio.sleep(0.05)
        if how == "lose the reply and stay down":
            self.down()

    async def _replies(self, source, client):
        with suppress(OSError):
            while data := await source.read(1 << 16):
                if not (self.silent or client in self._muted):
                    client.write(data)
        if client not in self._muted:
            client.close()


@asynccontextmanager
async def running_proxy(server):
    proxy = Proxy(server)
    async with await asyncio.start_server(proxy._link, "127.0.0.1", 0) as listener:
        proxy.port = listener.sockets[0].getsockname()[1]
        try:
            yield proxy
        finally:
            proxy.down()
            await asyncio.gather(*proxy._links.values())
