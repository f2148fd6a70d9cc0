"""Apps of real frameworks. Each function makes one, so that a test imports only the framework that it uses."""

import os
from typing import Any


def flask(proxy_fix: bool = False) -> Any:
    from flask import Flask, request, url_for
    from werkzeug.middleware.proxy_fix import ProxyFix

    app = Flask(__name__)
    app.add_url_rule("/items/", "items", lambda: url_for("items"))
    app.add_url_rule("/size", "size", lambda: str(len(request.get_data())), methods=["POST"])
    app.add_url_rule("/first", "first", lambda: request.stream.read(2), methods=["POST"])
    return ProxyFix(app, x_prefix=1) if proxy_fix else app


urlpatterns: list[Any] = []


def django(asgi: bool = False, script_name: str | None = None) -> Any:
    from django.conf import settings
    from django.core.asgi import get_asgi_application
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import path, reverse

    settings.configure(
        ALLOWED_HOSTS=["*"],
        FORCE_SCRIPT_NAME=script_name,
        MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
        ROOT_URLCONF=__name__,
    )
    urlpatterns.append(path("items/", lambda _: HttpResponse(reverse("items")), name="items"))
    urlpatterns.append(path("size", lambda request: HttpResponse(str(len(request.body)))))
    return get_asgi_application() if asgi else get_wsgi_application()


def fastapi(root_path: str = "") -> Any:
    from fastapi import FastAPI, Request, WebSocket
    from fastapi.responses import PlainTextResponse

    app, inner = FastAPI(root_path=root_path), FastAPI()
    app.mount("/inner", inner)

    @app.get("/items/", name="items")
    @inner.get("/items/", name="inner_items")
    def items(request: Request) -> PlainTextResponse:
        return PlainTextResponse(request.url_for(request.scope["route"].name).path)

    @app.websocket("/socket")
    async def socket(socket: WebSocket) -> None:
        await socket.accept()
        await socket.send_json([socket.scope["root_path"], socket.scope["path"], socket.scope["raw_path"].decode()])
        await socket.close()

    return app


def behind(prefix: str, app: Any) -> Any:
    """Middleware that does what uvicorn's --root-path does."""

    async def call(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            scope["root_path"] = prefix
            scope["path"] = prefix + scope["path"]
        await app(scope, receive, send)

    return call


app = eval(os.environ["APP"])
