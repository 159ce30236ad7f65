"""A request for each method of each route."""

from agentkit import chat_urls, urls


def every_request(ids):
    body = {"id": ids["conversations"], "threadId": ids["conversations"], "runId": "r", "messages": []}
    mounted = [("/api/", each) for each in urls.urlpatterns] + [("/chat/", each) for each in chat_urls.urlpatterns]
    for prefix, pattern in mounted:
        route = str(pattern.pattern)
        path = prefix + route.replace("<str:id>", ids.get(route.split("/")[0], ""))
        for method in ("get", "post", "patch", "delete"):
            if hasattr(pattern.callback.cls, method) and method in pattern.callback.cls.http_method_names:
                yield method, path, None if method == "get" else body, "<" in route or route in ("ag-ui/", "ai-sdk/")
