from contextlib import asynccontextmanager

from fastapi import FastAPI, WebSocket

from .settings import NAME


@asynccontextmanager
async def lifespan(app: FastAPI):
    app.state.name = NAME
    yield
    print("the lifespan has ended")


app = FastAPI(lifespan=lifespan)


@app.get("/")
def index():
    return app.state.name


@app.websocket("/echo")
async def echo(socket: WebSocket):
    await socket.accept()
    await socket.send_text(await socket.receive_text())
    await socket.close()
