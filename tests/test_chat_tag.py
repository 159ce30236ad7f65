"""`{% agentkit_chat %}`, as far as it needs no browser. tests/clients/browser/ has the rest."""

import json
import re
import subprocess
import sys
import zipfile

import pytest
from django.contrib.staticfiles.storage import ManifestStaticFilesStorage
from django.core.management import call_command
from django.template import Context, RequestContext, Template
from django.urls import include, path, re_path, resolve, set_script_prefix
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext_lazy

from agentkit.engine.verbs.rating import LONGEST_COMMENT
from agentkit.exceptions import ConfigurationError, UnknownAgent
from tests.conftest import person
from tests.project.desk.models import Ticket
from tests.support.processes import ROOT

SCRIPTS = ROOT / "agentkit/static/agentkit/chat"


@pytest.fixture
def render(rf):
    def render(arguments='"bot"', request=None, **context):
        template = Template(f"{{% load agentkit %}}{{% agentkit_chat {arguments} %}}")
        return template.render(RequestContext(request or rf.get("/"), context))

    return render


def config_in(html):
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', html)[1])


def page_of_project(rf, *routes, address="/"):
    request = rf.get(address)
    pages = [path("", print), path("t/<slug:team>/help/<int:article>/", print)]
    request.urlconf = (*pages, *routes)
    request.resolver_match = resolve(address, request.urlconf)
    return request


def full(prefix, **options):
    return path(prefix, include("agentkit.urls", **options))


def chat(prefix, **options):
    return path(prefix, include("agentkit.chat_urls", **options))


@pytest.mark.parametrize(
    ("routes", "expected"),
    [
        ([full("api/"), chat("help/")], "/help/"),
        ([full("api/")], "/api/"),
        ([chat("")], "/"),
        ([chat("help/", namespace="ours")], "/help/"),
        ([path("v1/", include(([chat("help/")], "v1")))], "/v1/help/"),
        ([chat("t/<slug:team>/chat/")], "/t/acme/chat/"),
    ],
)
def test_it_finds_the_routes_wherever_they_are_and_prefers_those_for_customers(render, rf, routes, expected):
    request = page_of_project(rf, *routes, address="/t/acme/help/7/")
    assert config_in(render(request=request))["api"] == expected


def test_a_site_under_a_script_name_keeps_it(render):
    set_script_prefix("/shop/")
    try:
        assert config_in(render())["api"] == "/shop/chat/"
    finally:
        set_script_prefix("/")


def test_without_routes_it_says_what_to_add(render, rf):
    with pytest.raises(ConfigurationError, match=r'include\("agentkit.chat_urls"\)'):
        render(request=page_of_project(rf))


@pytest.mark.parametrize(
    ("route", "named"),
    [(chat("<version>/"), "version"), (re_path(r"^(v\d)/", include("agentkit.chat_urls")), "an unnamed argument")],
)
def test_a_prefix_that_the_page_cannot_fill_in_must_be_named_and_never_gives_way_to_the_full_api(
    render, rf, route, named
):
    request = page_of_project(rf, route, full("api/"))
    with pytest.raises(ConfigurationError, match=f"takes {named}.*api="):
        render(request=request)
    assert config_in(render('"bot" api="/v2"', request))["api"] == "/v2/"


def test_an_unknown_agent_is_refused_with_a_suggestion(render):
    with pytest.raises(UnknownAgent, match="Did you mean 'bot'"):
        render('"bott"')


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('"closed"', "has no `access`"),
        ('"bot" subject=7', "must be a saved model instance"),
        ('"bot" subject=misspelt', "must be a saved model instance"),
        ('"bot" subject=ticket', "needs `subjects`"),
        ('"bot" tool_labels="refund"', "must be a dictionary"),
        ('"bot" ratings="False"', "must be True or False"),
    ],
)
def test_what_could_never_work_is_refused_with_the_reason(render, agent, arguments, message):
    agent(name="closed", access=None)
    with pytest.raises(ConfigurationError, match=message):
        render(arguments, ticket=Ticket.objects.create())


def test_edits_are_the_agents_to_allow_and_ratings_the_pages_to_hide(render, agent):
    agent(name="editable", allow_edits=True)
    assert config_in(render())["features"] == {"allowsEdits": False, "showsRatings": True}
    assert config_in(render('"editable" ratings=False'))["features"] == {"allowsEdits": True, "showsRatings": False}


def test_a_comment_may_be_as_long_as_the_server_takes():
    assert f"LONGEST_COMMENT = {LONGEST_COMMENT};" in (SCRIPTS / "answer-actions.js").read_text()


def test_without_a_request_it_says_how_to_give_one():
    with pytest.raises(ConfigurationError, match="needs the request"):
        Template('{% load agentkit %}{% agentkit_chat "bot" %}').render(Context())


def test_its_arguments_stay_text(render):
    text = '</script></template><b class="x">'
    labels = {"refund": text, "find": gettext_lazy("Search")}
    html = render('"bot" title=text greeting=text nonce=text tool_labels=labels', text=text, labels=labels)
    assert "<b class" not in html
    assert config_in(html)["toolLabels"] == {"refund": text, "find": "Search"}


def test_djangos_own_nonce_is_put_on_the_script_and_every_style_sheet(render):
    class Unread(SimpleLazyObject):
        def __bool__(self):
            return False

    tags = re.findall(r'<(?:link|script type="module")[^>]*>', render(csp_nonce=Unread(lambda: "abc")))
    assert {'nonce="abc"' in tag for tag in tags} == {True}
    assert "nonce" not in render()


@pytest.mark.parametrize("setting", ["CSRF_USE_SESSIONS", "CSRF_COOKIE_HTTPONLY"])
def test_the_csrf_cookie_is_named_only_if_a_script_can_read_it(render, settings, setting):
    assert config_in(render())["csrf"]["cookie"] == "csrftoken"
    setattr(settings, setting, True)
    assert config_in(render())["csrf"]["cookie"] is None


def test_each_user_has_drafts_of_their_own(render, rf, owner):
    def scope_of(user):
        request = rf.get("/")
        request.user = user
        return config_in(render(request=request))["scope"]

    assert scope_of(owner) == scope_of(owner) != scope_of(person("next"))


def test_the_page_carries_all_the_words_that_the_scripts_name(render):
    words = config_in(render())["words"]
    source = "".join(script.read_text() for script in SCRIPTS.glob("*.js"))
    named = re.findall(r'"(\w+)\.(\w+)"', "".join(re.findall(r"say\([^)]*", source)))
    named += [("problems", kind) for kind in re.findall(r'new Problem\("(\w+)"', source)]
    assert len(named) > 20
    assert [(group, key) for group, key in named if key not in words[group]] == []


class HashingImports(ManifestStaticFilesStorage):
    support_js_module_import_aggregation = True


@pytest.mark.slow
def test_collectstatic_can_hash_the_names_in_every_import(settings, tmp_path):
    settings.STATIC_ROOT = tmp_path
    settings.STORAGES = {**settings.STORAGES, "staticfiles": {"BACKEND": f"{__name__}.HashingImports"}}
    call_command("collectstatic", "--noinput", "--ignore", "admin", verbosity=0)

    hashed = json.loads((tmp_path / "staticfiles.json").read_text())["paths"]
    scripts = [tmp_path / hashed[f"agentkit/chat/{script.name}"] for script in SCRIPTS.glob("*.js")]
    imported = {name for script in scripts for name in re.findall(r'from "(.*?)"', script.read_text())}
    assert len(imported) > 20
    assert {f"agentkit/chat/{name.removeprefix('./')}" for name in imported} <= set(hashed.values())


@pytest.mark.slow
def test_the_wheel_has_the_template_the_scripts_and_the_licences(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    needed = {str(each.relative_to(ROOT)) for each in SCRIPTS.rglob("*") if each.is_file()}
    assert needed | {"agentkit/templates/agentkit/chat.html", "agentkit/templatetags/agentkit.py"} <= packed
