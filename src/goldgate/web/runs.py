"""The pages of runs."""

from aiohttp import web

routes = web.RouteTableDef()
