import script
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def refund(to: str, amount: int) -> str:
    return script.pay("mcp", to, amount)


server.run()
