import pytest

from gcp.emulator.errors import ApiError
from gcp.emulator.rest import gateway
from gcp.emulator.rest.validation import check_value
from tests.gcp.emulator.google_clients import Google
from tests.support.emulator import emulator  # noqa: F401


@pytest.fixture
def google(emulator):  # noqa: F811
    clients = Google(emulator.endpoint)
    yield clients
    clients.close()


@pytest.fixture(autouse=True)
def replies_follow_the_documents(monkeypatch):
    """Every reply that any of these tests gets is checked against its schema as well."""
    serve, wrong = gateway.Gateway.serve, []

    def checking(handler):
        def handle(request):
            reply = handler(request)
            if isinstance(reply, dict):
                try:
                    check_value(request.method, "reply", reply, request.method.spec["response"])
                except ApiError as error:
                    wrong.append(f"{request.method.id}: {error}")
            return reply

        return handle

    def serve_checked(self, handlers, lock=None):
        serve(self, {name: checking(handler) for name, handler in handlers.items()}, lock)

    monkeypatch.setattr(gateway.Gateway, "serve", serve_checked)
    yield
    assert not wrong
