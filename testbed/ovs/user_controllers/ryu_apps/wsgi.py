"""REST endpoints for apps, served on the loopback of the switches' namespace. No WebSockets."""

import inspect
from collections.abc import Callable
from typing import Any

import webob
from gevent.pywsgi import WSGIServer
from routes import Mapper, URLGenerator
from webob import Request
from webob.dec import wsgify
from webob.exc import HTTPNotFound

from testbed.ovs.relay import listen_on_loopback

__all__ = ["ControllerBase", "Request", "Response", "WSGIApplication", "route"]

HTTP_PORT = 8080


def route[F](
    name: str, path: str, methods: list[str] | None = None, requirements: Any = None
) -> Callable[[F], F]:
    """Return a decorator that makes a method the handler of the HTTP `methods` on `path`."""

    def decorate(method: F) -> F:
        conditions = {"method": methods} if methods else {}
        options = {"conditions": conditions, "requirements": requirements or {}}
        vars(method)["route_arguments"] = name, path, options
        return method

    return decorate


class Response(webob.Response):
    """A response whose `body` may be a string with any content type."""

    def __init__(self, *args: Any, charset: str = "UTF-8", **kwargs: Any) -> None:
        super().__init__(*args, charset=charset, **kwargs)


class ControllerBase:
    """The base class of request handlers. Each request gets an instance."""

    def __init__(self, req: Any, link: Any, data: Any, **config: Any) -> None:
        self.req, self.link, self.data = req, link, data
        vars(self).update(config)


class WSGIApplication:
    """The context that routes HTTP requests to the registered subclasses of `ControllerBase`."""

    def __init__(self) -> None:
        self.mapper = Mapper()
        self.registory: dict[str, Any] = {}  # Ryu's spelling
        """The `data` of each handler class, by its name."""
        WSGIServer(listen_on_loopback(HTTP_PORT), wsgify(self._handle_request)).start()

    def register(self, controller: type[ControllerBase], data: Any = None) -> None:
        """Serve the `route` methods of `controller`, whose instances will receive `data`."""
        self.registory[controller.__name__] = data
        for action, method in inspect.getmembers(controller, inspect.isfunction):
            if arguments := vars(method).get("route_arguments"):
                name, path, options = arguments
                self.mapper.connect(name, path, controller=controller, action=action, **options)

    def _handle_request(self, request: Any) -> Any:
        arguments = self.mapper.match(environ=request.environ)
        if not arguments:
            return HTTPNotFound()
        request.urlvars = dict(arguments)
        controller, action = arguments.pop("controller"), arguments.pop("action", "index")
        link = URLGenerator(self.mapper, request.environ)
        handler = controller(request, link, self.registory.get(controller.__name__))
        return getattr(handler, action)(request, **arguments)
