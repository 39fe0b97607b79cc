"""Serve a study's model over HTTP: python 07_web_service.py FOLDER PORT."""

import json
import sys
from wsgiref.simple_server import make_server

import foldwise

MAX_BYTES = 1_000_000


def make_app(folder):
    """Return a WSGI application that answers a JSON list of records."""
    model = foldwise.load_model(folder)

    def predict(environ):
        size = int(environ.get("CONTENT_LENGTH") or 0)
        if not 0 < size <= MAX_BYTES:
            raise ValueError(f"Post a JSON list of records, of at most {MAX_BYTES:,} bytes.")
        records = json.loads(environ["wsgi.input"].read(size))
        if not isinstance(records, list):  # A string would be read as the path of a file.
            raise ValueError("Post a JSON list of records.")
        return model.predict(records).to_json(orient="records")

    def app(environ, start_response):
        try:
            status, body = "200 OK", predict(environ)
        except ValueError as error:  # That includes foldwise.InputError.
            status, body = "400 Bad Request", json.dumps({"error": str(error)})
        start_response(status, [("Content-Type", "application/json")])
        return [body.encode()]

    return app


if __name__ == "__main__":
    make_server("127.0.0.1", int(sys.argv[2]), make_app(sys.argv[1])).serve_forever()
