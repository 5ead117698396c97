from fastapi import Request, Response
from main import app
from probe import ask


@app.get("/probe")
def probe(request: Request):
    return Response(ask(request.query_params))
