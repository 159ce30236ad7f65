"""Getting in the way of a request, and seeing what arrived."""

from agentkit.models import Turn


def inputs():
    return list(Turn.objects.order_by("sequence").values_list("input", flat=True))


def hold(tab, pattern):
    """Keeps the POSTs to these addresses in the browser, until the test continues them."""
    held = []
    tab.page.route(pattern, lambda route: held.append(route) if route.request.method == "POST" else route.fallback())
    return held


def lose_reply(route):
    route.fetch()
    route.abort()
