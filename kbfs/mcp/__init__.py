"""The tools over MCP: one run on standard input and output, and conversations over HTTP."""
