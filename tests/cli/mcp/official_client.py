"""Calls an MCP server through the official client library, and prints what it saw as JSON.

Usage: official_client.py MODE REGISTRATION CALLS
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, MCPError, StdioServerParameters


async def call(client: Client, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        result = await client.call_tool(name, arguments)
    except MCPError as error:
        return {"refused": str(error)}
    return result.model_dump(by_alias=True, mode="json")


async def main(mode: str, registration: str, calls: str) -> None:
    server = StdioServerParameters(**json.loads(registration)["mcpServers"]["offpeak"])
    async with Client(server, mode=mode) as client:
        seen = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "results": [await call(client, *each) for each in json.loads(calls)],
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
