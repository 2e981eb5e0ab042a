"""A stateful stand-in for GitHub Enterprise Server, held to GitHub's own schemas.

To add a route, write a handler under `@route` in `rest.py`. It returns only the fields that matter;
the others that the schema requires are filled in. GraphQL resolvers are in `server.py`.
"""
