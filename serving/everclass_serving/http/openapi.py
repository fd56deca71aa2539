"""Making the API's description one from which a working client can be generated."""

from collections import Counter
from typing import Any

from everclass_serving.http.roles import role_needed

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_FILE_TYPES = ("image/", "application/zip", "application/x-tar", "application/gzip")


def for_generators(document: dict[str, Any]) -> dict[str, Any]:
    # Generators name types by title, which a record has twice if it goes both in and out.
    schemas = document["components"]["schemas"]
    titles = Counter(schema.get("title") for schema in schemas.values())
    for name, schema in schemas.items():
        if titles[schema.get("title")] > 1:
            schema["title"] = name
    # They also drop a body of a media type that they do not know, unless it may be plain bytes.
    for operation in (each for path in document["paths"].values() for each in path.values()):
        for body in (operation.get("requestBody", {}), *operation["responses"].values()):
            if any(kind.startswith(_FILE_TYPES) for kind in body.get("content", ())):
                body["content"] |= _BYTES
    document["components"]["securitySchemes"] = {"HTTPBearer": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if (role := role_needed(method.upper(), path)) != "anyone":
                operation["security"] = [{"HTTPBearer": []}]
                operation["x-role"] = role
    return document
